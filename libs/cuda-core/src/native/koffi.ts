import type * as Koffi from 'koffi';
import { uninterrupted } from './termination';

let loaded: typeof Koffi | undefined;

/**
 * Gives koffi to `work`, loading it on first use so that importing Warpline loads no native code.
 *
 * Once a worker is being stopped, Node-API refuses to make objects or read their properties, and koffi
 * answers that by aborting the process. That covers its own loading, making types and views, binding
 * functions and passing structs. Calls that pass only numbers, strings and buffers are safe anywhere.
 */
export function withKoffi<T>(work: (koffi: typeof Koffi) => T): T {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  return uninterrupted(() => work((loaded ??= require('koffi') as typeof Koffi)));
}

/** The parts of koffi that are safe in a worker which is being stopped. */
export function koffi(): Pick<typeof Koffi, 'address' | 'errno'> {
  return loaded ?? withKoffi((all) => all);
}
