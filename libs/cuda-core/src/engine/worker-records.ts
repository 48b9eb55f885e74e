import type { Pointer } from '../driver/abi';
import type { DriverFunctionName } from '../driver/generated/functions';
import { BLOCKING_FREES, type Kind, leftovers, QUICK_FREES } from '../native/leftovers';

/** How each call that makes something is undone, and which arguments name it. Without `id`, it is the result. */
const MAKERS: Partial<Record<DriverFunctionName, { free: Kind; id?: number; bytes?: number }>> = {
  cuDevicePrimaryCtxRetain: { free: 'cuDevicePrimaryCtxRelease', id: 1 },
  cuCtxCreate: { free: 'cuCtxDestroy' },
  cuGreenCtxCreate: { free: 'cuGreenCtxDestroy' },
  cuStreamCreateWithPriority: { free: 'cuStreamDestroy' },
  cuGreenCtxStreamCreate: { free: 'cuStreamDestroy' },
  cuEventCreate: { free: 'cuEventDestroy' },
  cuGraphInstantiateWithFlags: { free: 'cuGraphExecDestroy' },
  cuModuleLoadDataEx: { free: 'cuModuleUnload' },
  cuLibraryLoadData: { free: 'cuLibraryUnload' },
  cuMemPoolCreate: { free: 'cuMemPoolDestroy' },
  cuMemAllocFromPoolAsync: { free: 'cuMemFreeAsync' },
  cuMemAlloc: { free: 'cuMemFree' },
  cuMemAllocManaged: { free: 'cuMemFree' },
  cuMemHostAlloc: { free: 'cuMemFreeHost' },
  cuMemHostRegister: { free: 'cuMemHostUnregister', id: 0 },
  cuMemAddressReserve: { free: 'cuMemAddressFree', bytes: 1 },
  cuMemCreate: { free: 'cuMemRelease' },
  cuMemImportFromShareableHandle: { free: 'cuMemRelease' },
  cuMemMap: { free: 'cuMemUnmap', id: 0, bytes: 1 },
};

const FREES: ReadonlySet<string> = new Set([...QUICK_FREES, ...BLOCKING_FREES]);

export function noteBeforeCall(name: DriverFunctionName, args: readonly unknown[]): void {
  if (!FREES.has(name)) return;
  leftovers.delete(name as Kind, Number(args[0]));
  if (name === 'cuMemFree') leftovers.delete('cuMemFreeAsync', Number(args[0]));
}

/** Keeps a worker's list of leftovers in step with a call of the real driver that succeeded. */
export function noteAfterCall(
  name: DriverFunctionName,
  args: readonly unknown[],
  context: number,
): void {
  const maker = MAKERS[name];
  if (!maker) return;
  const result = () => {
    const { buffer, byteOffset } = args[0] as Extract<Pointer, object>;
    return Number(new DataView(buffer, byteOffset).getBigUint64(0, true));
  };
  const id = maker.id === undefined ? result() : Number(args[maker.id]);
  leftovers.add(maker.free, id, maker.bytes === undefined ? 0 : Number(args[maker.bytes]), context);
}
