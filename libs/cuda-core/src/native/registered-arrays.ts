import type { driverPrototypes } from '../driver/generated/prototypes';
import { leftovers } from './leftovers';
import { bindProcessFunction } from './libc';
import { driverEntry } from './native-driver';
import { uninterrupted } from './termination';

type Call = (...args: number[]) => number;

function bind() {
  const isolate = bindProcessFunction<Call>('_ZN2v87Isolate10GetCurrentEv', 'uintptr_t', [])();
  const hook = (symbol: string) => {
    const call = bindProcessFunction<Call>(symbol, 'void', ['uintptr_t', 'uintptr_t', 'uintptr_t']);
    return (name: keyof typeof driverPrototypes, argument: number) =>
      call(isolate, driverEntry(name), argument);
  };
  return {
    add: hook('_ZN4node25AddEnvironmentCleanupHookEPN2v87IsolateEPFvPvES3_'),
    remove: hook('_ZN4node28RemoveEnvironmentCleanupHookEPN2v87IsolateEPFvPvES3_'),
  };
}

let hooks: ReturnType<typeof bind> | undefined;
/** The context of each array, by address. */
const arrays = new Map<number, number>();
let entered: number | undefined;

/** Hooks run latest first, and the first must make a context current. */
function change(work: (node: ReturnType<typeof bind>) => void): void {
  uninterrupted(() => {
    const node = (hooks ??= bind());
    if (entered) node.remove('cuCtxSetCurrent', entered);
    work(node);
    [entered] = arrays.values();
    if (entered) node.add('cuCtxSetCurrent', entered);
  });
}

/**
 * Node frees a worker's arrays as it ends, with no more JavaScript if it is terminated. Its cleanup hooks
 * run just before, so the driver's own function is made one. That waits for running kernels.
 */
export function unregisterWhenWorkerEnds(address: number, context: number): void {
  change(({ add }) => {
    leftovers.delete('cuMemHostUnregister', address);
    arrays.set(address, context);
    add('cuMemHostUnregister', address);
  });
}

/** Call it before unregistering any array. */
export function forgetRegistered(address: number): void {
  if (!arrays.has(address)) return;
  change(({ remove }) => (arrays.delete(address), remove('cuMemHostUnregister', address)));
}

export const hasRegisteredArrays = (): boolean => arrays.size > 0;
