import { realpathSync } from 'node:fs';
import type { LibraryHandle } from 'koffi';
import type { Prototype } from '../driver/prototype';
import { textAt } from './host-memory';
import { withKoffi } from './koffi';
import { bindProcessFunction } from './libc';

const RTLD_NOW = 0x2;

const C_TYPES: Readonly<Record<string, string>> = {
  u8: 'uint8_t',
  u16: 'uint16_t',
  i32: 'int32_t',
  u32: 'uint32_t',
  i64: 'int64_t',
  u64: 'uint64_t',
  f32: 'float',
  handle: 'uintptr_t',
  ptr: 'void *',
  text: 'const char *',
};

type NativeFunction = (...args: unknown[]) => number;

const byValue = ({ buffer, byteOffset }: ArrayBufferView, size: number) => ({
  bytes: new Uint8Array(buffer, byteOffset, size),
});

function bindLoader() {
  return {
    open: bindProcessFunction<NativeFunction>('dlopen', 'uintptr_t', ['str', 'int']),
    close: bindProcessFunction<NativeFunction>('dlclose', 'int', ['uintptr_t']),
    symbol: bindProcessFunction<NativeFunction>('dlsym', 'uintptr_t', ['uintptr_t', 'str']),
    locate: bindProcessFunction<NativeFunction>('dladdr', 'int', ['uintptr_t', 'void *']),
    error: bindProcessFunction<() => string>('dlerror', 'str', []),
  };
}

let boundLoader: ReturnType<typeof bindLoader> | undefined;

/**
 * The dynamic loader. Terminating a worker waits for koffi's own `load`, but not for a plain call, so
 * whatever is slow or may fail goes through here.
 */
const loader = () => (boundLoader ??= bindLoader());

/** The file that holds an address, however the dynamic loader came by it. */
function fileContaining(address: number): string {
  const info = new BigUint64Array(4);
  loader().locate(address, info);
  return textAt(Number(info[0]));
}

/** A native library whose functions return a status. It stays loaded until the process ends. */
export class SharedLibrary {
  /** The file that was loaded, with links followed. */
  readonly path: string;
  /** Never closed: koffi unloads a library when a worker ends, while NVIDIA's threads still run it. */
  readonly #opened: number;
  readonly #handle: LibraryHandle;

  /** Loads a file or a library name, and checks that it is the right one by a symbol. */
  constructor(name: string, knownSymbol: string) {
    const { open, close, symbol, error } = loader();
    this.#opened = open(name, RTLD_NOW);
    if (!this.#opened) throw new Error(error());
    const address = symbol(this.#opened, knownSymbol);
    if (!address) {
      close(this.#opened);
      throw new Error(`it does not export ${knownSymbol}`);
    }
    this.path = realpathSync(fileContaining(address));
    this.#handle = withKoffi(({ load }) => load(name));
  }

  /** Whether the library exports a symbol. */
  has(symbol: string): boolean {
    return this.addressOf(symbol) !== 0;
  }

  /** Where a symbol lies, or 0. */
  addressOf(symbol: string): number {
    return loader().symbol(this.#opened, symbol);
  }

  /** Binds a function. `parameters` is as in a {@link Prototype}. */
  bind(symbol: string, parameters: string): NativeFunction {
    const kinds = parameters === '' ? [] : parameters.split(' ');
    const sizes = kinds.map((kind) => Number(/^struct(\d+)$/.exec(kind)?.[1] ?? 0));
    const bound: NativeFunction = withKoffi(({ array, struct }) => {
      const typeOf = (kind: string, i: number) =>
        sizes[i] ? struct({ bytes: array('uint8_t', sizes[i]) }) : C_TYPES[kind];
      return this.#handle.func(symbol, 'int', kinds.map(typeOf));
    });
    if (!sizes.some(Boolean)) return bound;
    const convert = (arg: unknown, i: number) =>
      sizes[i] ? byValue(arg as ArrayBufferView, sizes[i]) : arg;
    return (...args) => withKoffi(() => bound(...args.map(convert)));
  }

  /**
   * A table in which each function binds on its first call, and is then replaced by koffi's own
   * function, so that later calls pay for no wrapper.
   *
   * @param missing - Makes the error for a function that the library lacks.
   * @param members - Other members of the table.
   */
  lazyTable<Functions, Members extends object>(
    prototypes: Readonly<Record<keyof Functions & string, Prototype>>,
    missing: (name: string, since: string) => Error,
    members: Members,
  ): Functions & Members {
    const table = { ...members } as Record<string, unknown>;
    for (const [name, [symbol, since, parameters]] of Object.entries<Prototype>(prototypes)) {
      let bound: NativeFunction | undefined;
      const bindAndCall: NativeFunction = (...args) => {
        if (!bound && !this.has(symbol)) throw missing(name, since);
        bound ??= this.bind(symbol, parameters);
        if (table[name] === bindAndCall) table[name] = bound;
        return bound(...args);
      };
      // Assigning this many computed keys would turn the table into a V8 dictionary.
      const open = { writable: true, enumerable: true, configurable: true };
      Object.defineProperty(table, name, { value: bindAndCall, ...open });
    }
    return table as Functions & Members;
  }
}
