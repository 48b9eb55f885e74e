import { CUresult } from '../driver/generated/enums';
import { closeDescriptor } from './descriptors';
import { stopThread } from './host-thread';
import {
  BLOCKING_FREES,
  type Kind,
  type Leftover,
  type LeftoverList,
  leftoverLists,
  QUICK_FREES,
} from './leftovers';
import { nativeDriver } from './native-driver';
import { MADV_DONTNEED, paging } from './paging';
import { isThreadAlive, ownThread } from './threads';

const popped = new BigUint64Array(1);

type Free = (typeof QUICK_FREES)[number] | (typeof BLOCKING_FREES)[number];

function freeInDriver(call: Free, { id, bytes, context }: Leftover, stream: number): void {
  const driver = nativeDriver();
  const entered = context !== 0 && driver.cuCtxPushCurrent(context) === CUresult.CUDA_SUCCESS;
  if (call === 'cublasDestroy') driver.blas().cublasDestroy(id);
  else if (call === 'cuMemUnmap' || call === 'cuMemAddressFree') driver[call](id, bytes);
  else if (call !== 'cuMemFreeAsync') driver[call](id);
  else if (stream) driver.cuMemFreeAsync(id, stream);
  else driver.cuMemFree(id);
  if (entered) driver.cuCtxPopCurrent(popped);
}

/** Frees what it can of one thread's leftovers, and returns whether that was all. */
export function sweepList(list: LeftoverList, mayBlock: () => boolean): boolean {
  const { owner } = list;
  const each = (kind: Kind, free: (leftover: Leftover) => void) => {
    for (const leftover of list.all(kind)) {
      list.erase(leftover.index);
      free(leftover);
    }
  };
  let finished = false;
  list.whileSweeping(owner, () => {
    const threads = list.all('thread');
    if (threads.filter(({ id }) => !stopThread(id)).length > 0) return;
    each('descriptor', ({ id }) => closeDescriptor(id));
    const streams = list.all('cuStreamDestroy');
    if (
      streams.some(({ id }) => nativeDriver().cuStreamQuery(id) === CUresult.CUDA_ERROR_NOT_READY)
    )
      return;
    each('loan', () => undefined);
    if (leftoverLists().some((other) => other.all('loan').some(({ id }) => id === owner))) return;
    const streamIn = new Map(streams.map(({ context, id }) => [context, id]));
    for (const call of mayBlock() ? [...QUICK_FREES, ...BLOCKING_FREES] : QUICK_FREES) {
      // The driver keeps freed memory until a Synchronize call has seen the free.
      if (call === 'cuStreamDestroy')
        streamIn.forEach((id) => nativeDriver().cuStreamSynchronize(id));
      each(call, (leftover) => freeInDriver(call, leftover, streamIn.get(leftover.context) ?? 0));
    }
    if (BLOCKING_FREES.some((call) => list.all(call).length > 0)) return;
    finished = true;
    if (owner === ownThread()) {
      // libuv may yet wait on a host thread's semaphore, so that memory stays for a later sweep.
      for (const { id, bytes } of list.all('pages')) {
        if (!threads.some((thread) => thread.id >= id && thread.id < id + bytes))
          paging().madvise(id, bytes, MADV_DONTNEED);
      }
      return;
    }
    each('thread', () => undefined);
    each('pages', ({ id, bytes }) => paging().munmap(id, bytes));
  });
  return finished;
}

/** Frees what threads that have ended left behind. Returns whether nothing is left of that. */
export function sweepEnded(mayBlock: () => boolean): boolean {
  const orphans = leftoverLists().filter(({ owner }) => owner !== 0 && !isThreadAlive(owner));
  return orphans.filter((list) => !sweepList(list, mayBlock)).length === 0;
}
