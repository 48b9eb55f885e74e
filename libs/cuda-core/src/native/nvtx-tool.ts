import { addressOf, viewAt } from './host-memory';
import { withKoffi } from './koffi';
import { libc } from './libc';
import { SharedLibrary } from './shared-library';

/** A profiler's handlers. It may leave any of them out. */
export interface NvtxTool {
  mark?(name: string): void;
  startRange?(name: string): number | bigint;
  endRange?(id: number | bigint): void;
}

const NVTX_VERSION = 3;
const CALLBACKS_TABLE = 1;
const VERSION_TABLE = 3;
/** How many callbacks each module has, counting the unused 0. The first module is the core. */
const MODULE_SIZES = [16, 9, 15, 7, 16, 7];

/** Words that are never freed, since the tool keeps their address. */
function lasting(words: readonly (number | bigint)[]): BigUint64Array {
  const memory = new BigUint64Array(viewAt(libc().calloc(words.length, 8), words.length * 8));
  memory.set(words.map(BigInt));
  return memory;
}

function callback(result: string, parameters: string[], body: (...args: number[]) => unknown) {
  return withKoffi(({ register, pointer, proto, address }) =>
    address(register(body, pointer(proto(result, parameters)))),
  );
}

/**
 * NVTX 3 is no library, but a protocol that its C headers compile into each program. The profiler's
 * library is shown tables of empty slots, and writes the addresses of its handlers into them.
 */
export function attachNvtxTool(path: string): NvtxTool {
  const library = new SharedLibrary(path, 'InitializeInjectionNvtx2');
  const slots = MODULE_SIZES.map((size) => lasting(Array(size).fill(0)));
  const tables = slots.map((module) =>
    lasting([...module.keys()].map((id) => id && addressOf(module) + 8 * id).concat(0)),
  );
  const getModuleTable = callback('int', ['int', 'uintptr_t', 'uintptr_t'], (id, table, size) => {
    if (!tables[id - 1]) return 0;
    if (table) new BigUint64Array(viewAt(table, 8))[0] = BigInt(addressOf(tables[id - 1]));
    if (size) new Uint32Array(viewAt(size, 4))[0] = MODULE_SIZES[id - 1];
    return 1;
  });
  const exported: Record<number, number> = {
    [CALLBACKS_TABLE]: addressOf(lasting([16, getModuleTable])),
    [VERSION_TABLE]: addressOf(lasting([24, NVTX_VERSION, callback('void', ['int'], () => 0)])),
  };
  const getExportTable = callback('uintptr_t', ['uint32_t'], (id) => exported[id] ?? 0);
  const initialize = library.bind('InitializeInjectionNvtx2', 'u64');
  if (withKoffi(() => initialize(getExportTable)) === 0) return {};

  const handler = (id: number, result: string, parameter: string) =>
    slots[0][id]
      ? withKoffi(({ decode, proto }) => decode(slots[0][id], proto(result, [parameter])))
      : undefined;
  return {
    mark: handler(2, 'void', 'str'),
    startRange: handler(5, 'uint64_t', 'str'),
    endRange: handler(7, 'void', 'uint64_t'),
  };
}
