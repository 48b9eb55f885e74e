import type * as Koffi from 'koffi';
import type { Program } from './options';

/** One request to a compiler process. */
export interface Job extends Program {
  wantsCubin: boolean;
  /** The files to load, NVRTC last. It opens its built-ins by name, so they go before it. */
  libraries: string[];
}

/** What NVRTC made, in a form that JSON can carry. */
export interface Product {
  ptx: string;
  /** In base64. */
  cubin: string;
  log: string;
  loweredNames: string[];
}

/** A compiler process's answer. */
export interface Reply {
  /** Why it failed, if it did. Then the product has only its log. */
  failure?: string;
  product: Product;
}

/**
 * The whole of a compiler process. It is sent there as text, so that it still works when Warpline
 * is bundled. It must therefore use nothing outside itself, and declare no named functions, around
 * which bundlers put helpers.
 */
/* istanbul ignore next */
export function compilerMain(koffi: typeof Koffi): void {
  // NVRTC recurses once for each level of a template, on koffi's stack.
  koffi.config({ sync_stack_size: 16 * 2 ** 20 });
  const loaded: Koffi.LibraryHandle[] = [];
  const program = new BigUint64Array(1);

  const nvrtc = {
    texts: [] as Buffer[],
    call(name: string, types: string[], ...args: unknown[]): void {
      const library = loaded[loaded.length - 1];
      const status = library.func(`nvrtc${name}`, 'int', types)(...args);
      if (status !== 0)
        throw new Error(library.func('nvrtcGetErrorString', 'str', ['int'])(status));
    },
    read(what: string): Buffer {
      const size = new BigUint64Array(1);
      this.call(`Get${what}Size`, ['void *', 'void *'], program[0], size);
      const bytes = Buffer.alloc(Number(size[0]));
      if (bytes.length > 0) this.call(`Get${what}`, ['void *', 'void *'], program[0], bytes);
      return bytes;
    },
    readText(what: string): string {
      return this.read(what).toString().replaceAll('\0', '');
    },
    loweredName(expression: string): string {
      const name = new BigUint64Array(1);
      this.call('GetLoweredName', ['void *', 'str', 'void *'], program[0], expression, name);
      return koffi.decode(name, 'str');
    },
    compile(job: Job): Omit<Product, 'log'> {
      const { source, fileName, headers, flags, nameExpressions } = job;
      const names = headers.map(([name]) => name);
      // As bytes, since koffi would recode a string. They are kept here while NVRTC has their addresses.
      this.texts = [source, ...headers.map(([, text]) => text)].map((text) =>
        Buffer.from(`${text}\0`, 'latin1'),
      );
      const [main, ...others] = this.texts;
      const texts = BigUint64Array.from(others, (bytes) => BigInt(koffi.address(bytes)));
      const types = ['void *', 'void *', 'str', 'int', 'void *', 'str *'];
      this.call('CreateProgram', types, program, main, fileName, names.length, texts, names);
      for (const expression of nameExpressions) {
        this.call('AddNameExpression', ['void *', 'str'], program[0], expression);
      }
      this.call('CompileProgram', ['void *', 'int', 'str *'], program[0], flags.length, flags);
      const ptx = this.readText('PTX');
      const cubin = job.wantsCubin ? this.read('CUBIN').toString('base64') : '';
      if (!(job.wantsCubin ? cubin : ptx))
        throw new Error('these flags make neither PTX nor a cubin');
      return { ptx, cubin, loweredNames: nameExpressions.map((name) => this.loweredName(name)) };
    },
  };

  process.on('message', (job: Job) => {
    const reply: Reply = { product: { ptx: '', cubin: '', log: '', loweredNames: [] } };
    try {
      if (loaded.length === 0) loaded.push(...job.libraries.map((path) => koffi.load(path)));
      process.chdir(job.cwd);
      Object.assign(reply.product, nvrtc.compile(job));
    } catch (error) {
      reply.failure = (error as Error).message;
    }
    if (program[0] !== 0n) {
      reply.product.log = nvrtc.readText('ProgramLog').trim();
      nvrtc.call('DestroyProgram', ['void *'], program);
      program.fill(0n);
    }
    // With a callback, a parent that has gone is no error.
    process.send?.(reply, () => undefined);
  });
}
