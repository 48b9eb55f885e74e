import { realpathSync } from 'node:fs';
import type { LibraryHandle } from 'koffi';
import type { Prototype } from '../driver/prototype';
import { koffi } from './koffi';
import { bindProcessFunction } from './libc';

const RTLD_NOW = 0x2;
const RTLD_NODELETE = 0x1000;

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

/** The file that holds an address, however the dynamic loader came by it. */
function fileContaining(address: bigint): string {
  const dladdr = bindProcessFunction<NativeFunction>('dladdr', 'int', ['void *', 'void *']);
  const info = new BigUint64Array(4);
  dladdr(address, info);
  return koffi().decode(info, 'const char *') as string;
}

/** A native library whose functions return a status. It stays loaded until the process ends. */
export class SharedLibrary {
  /** The file that was loaded, with links followed. */
  readonly path: string;
  readonly #handle: LibraryHandle;

  /** Loads a file or a library name, and checks that it is the right one by a symbol. */
  constructor(name: string, knownSymbol: string) {
    this.#handle = koffi().load(name);
    if (!this.has(knownSymbol)) throw new Error(`it does not export ${knownSymbol}`);
    this.path = realpathSync(fileContaining(this.#handle.symbol(knownSymbol)));
    // koffi unloads a library when a worker ends, while NVIDIA's threads still run its code.
    const dlopen = bindProcessFunction<NativeFunction>('dlopen', 'uintptr_t', ['str', 'int']);
    dlopen(name, RTLD_NOW | RTLD_NODELETE);
  }

  /** Whether the library exports a symbol. */
  has(symbol: string): boolean {
    try {
      this.#handle.symbol(symbol);
      return true;
    } catch {
      return false;
    }
  }

  /** Binds a function. `parameters` is as in a {@link Prototype}. */
  bind(symbol: string, parameters: string): NativeFunction {
    const types = parameters === '' ? [] : parameters.split(' ').map((kind) => C_TYPES[kind]);
    return this.#handle.func(symbol, 'int', types);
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
