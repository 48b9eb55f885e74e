import { leftovers } from './leftovers';
import { bindProcessFunction } from './libc';
import { driverEntry } from './native-driver';
import { uninterrupted } from './termination';

type Call = (...args: number[]) => number;

function bind() {
  const isolate = bindProcessFunction<Call>('_ZN2v87Isolate10GetCurrentEv', 'uintptr_t', [])();
  const unregister = driverEntry('cuMemHostUnregister');
  const hook = (symbol: string) => {
    const call = bindProcessFunction<Call>(symbol, 'void', ['uintptr_t', 'uintptr_t', 'uintptr_t']);
    return (address: number) => call(isolate, unregister, address);
  };
  return {
    add: hook('_ZN4node25AddEnvironmentCleanupHookEPN2v87IsolateEPFvPvES3_'),
    remove: hook('_ZN4node28RemoveEnvironmentCleanupHookEPN2v87IsolateEPFvPvES3_'),
  };
}

let hooks: ReturnType<typeof bind> | undefined;
const addresses = new Set<number>();

/**
 * Node frees a worker's arrays as it ends, with no more JavaScript if it is terminated. Its cleanup hooks
 * run just before, so the driver's own function is made one. That needs no current context, and waits for
 * running kernels.
 */
export function unregisterWhenWorkerEnds(address: number): void {
  uninterrupted(() => {
    leftovers.delete('cuMemHostUnregister', address);
    if (!addresses.has(address)) (hooks ??= bind()).add(address);
    addresses.add(address);
  });
}

/** Call it before unregistering any array. */
export function forgetRegistered(address: number): void {
  if (addresses.delete(address)) hooks?.remove(address);
}
