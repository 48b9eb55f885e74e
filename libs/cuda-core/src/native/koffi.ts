import type * as Koffi from 'koffi';

let loaded: typeof Koffi | undefined;

/** koffi, loaded on first use so that importing Warpline loads no native code. */
export function koffi(): typeof Koffi {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  return (loaded ??= require('koffi') as typeof Koffi);
}
