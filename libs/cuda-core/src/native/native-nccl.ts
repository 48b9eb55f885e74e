import type { Nccl, NcclFunctions } from '../driver/nccl-functions';
import type { Prototype } from '../driver/prototype';
import { withKoffi } from './koffi';
import { bindProcessFunction, libc } from './libc';
import { findLibrary, toolkitCandidates } from './library-search';
import { SharedLibrary } from './shared-library';

/** Older releases open a context on device 0 when they close on a thread that has no device. */
const OLDEST = '2.26';
const OLDEST_CODE = 22_600;
const BUFFERS = 'u64 u64 u64 i32';
const QUEUE = 'handle handle';

const PARAMETERS: Record<keyof NcclFunctions, string> = {
  ncclGetUniqueId: 'ptr',
  ncclCommInitRankConfig: 'ptr i32 struct128 i32 ptr',
  ncclCommSplit: 'handle i32 i32 ptr ptr',
  ncclCommGetAsyncError: 'handle ptr',
  ncclGroupStart: '',
  ncclGroupEnd: '',
  ncclAllReduce: `${BUFFERS} i32 ${QUEUE}`,
  ncclReduce: `${BUFFERS} i32 i32 ${QUEUE}`,
  ncclBroadcast: `${BUFFERS} i32 ${QUEUE}`,
  ncclAllGather: `${BUFFERS} ${QUEUE}`,
  ncclReduceScatter: `${BUFFERS} i32 ${QUEUE}`,
  ncclSend: `u64 u64 i32 i32 ${QUEUE}`,
  ncclRecv: `u64 u64 i32 i32 ${QUEUE}`,
};

type Call = (...args: unknown[]) => number;

/** Not one of libuv's threads, which the process would wait for as it exits. */
function startThread(routine: number, argument: number): () => boolean {
  const create = bindProcessFunction<Call>('pthread_create', 'int', [
    'void *',
    'void *',
    'uintptr_t',
    'uintptr_t',
  ]);
  const tryJoin = bindProcessFunction<Call>('pthread_tryjoin_np', 'int', ['uintptr_t', 'void *']);
  const thread = new BigUint64Array(1);
  if (create(thread, null, routine, argument) !== 0) return () => true;
  return () => tryJoin(thread[0], null) === 0;
}

function open(name: string): Nccl {
  const library = new SharedLibrary(name, 'ncclGetVersion');
  const code = new Int32Array(1);
  library.bind('ncclGetVersion', 'ptr')(code);
  if (code[0] < OLDEST_CODE) throw new Error(`it is older than ${OLDEST}`);
  const getLastError = withKoffi(({ decode, proto }) =>
    decode(library.addressOf('ncclGetLastError'), proto('str', ['void *'])),
  );
  // Otherwise the first collective of each kind blocks its thread until every rank has called it.
  libc().setenv('NCCL_RUNTIME_CONNECT', '0', 1);
  // It would override each communicator's own kind. Empty counts as unset, and hides nccl.conf's value.
  libc().setenv('NCCL_COMM_BLOCKING', '', 1);
  const prototypes = Object.fromEntries(
    Object.entries(PARAMETERS).map(([symbol, kinds]): [string, Prototype] => [
      symbol,
      [symbol, OLDEST, kinds],
    ]),
  ) as Record<keyof NcclFunctions, Prototype>;
  return library.lazyTable<NcclFunctions, Omit<Nccl, keyof NcclFunctions>>(
    prototypes,
    (symbol) => new Error(`${library.path} lacks ${symbol}`),
    {
      path: library.path,
      version: [code[0] / 10_000, (code[0] / 100) % 100, code[0] % 100].map(Math.floor).join('.'),
      lastError: () => getLastError(null) ?? '',
      close: (comm, how) =>
        startThread(library.addressOf(how === 'abort' ? 'ncclCommAbort' : 'ncclCommDestroy'), comm),
    },
  );
}

let loaded: Nccl | undefined;

/**
 * NCCL, loaded on the first call. It needs no driver. `WARPLINE_LIBNCCL` names the file to load instead
 * of searching.
 *
 * @throws `UnavailableError` when there is none, with every place that was tried.
 */
export function nativeNccl(): Nccl {
  return (loaded ??= findLibrary({
    title: 'NCCL',
    code: 'NO_NCCL',
    variable: 'WARPLINE_LIBNCCL',
    candidates: () => toolkitCandidates('libnccl', Infinity, [2]),
    open,
    advice: () =>
      "Install conda-forge's nccl or pip's nvidia-nccl-cu13 (cu12 for a CUDA 12 driver), and " +
      'activate its environment. WARPLINE_LIBNCCL names the file directly.',
  }));
}
