import { parseArgs } from 'node:util';
import type * as Driver from '@warpline/cuda-core/driver';
import { useCodeCache } from './code-cache';

/** The commands that open the contexts of `--devices`. */
const COMMANDS = ['chat', 'generate', 'load', 'serve'];
const text = { type: 'string' } as const;

/**
 * Starts the driver on another thread, while the rest of the program loads from the code cache: each takes some tenths
 * of a second. The context is kept until the process ends.
 */
export function giveDriverHeadStart([command, ...args]: readonly string[]): void {
  if (!COMMANDS.includes(command)) return;
  const { values } = parseArgs({ args, strict: false, options: { backend: text, devices: text } });
  const { backend = 'cuda', devices = '0' } = values;
  if (backend !== 'cuda' || values['help'] || values['h']) return;
  useCodeCache(command);
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports
    const { nativeDriver } = require('@warpline/cuda-core/driver') as typeof Driver;
    void nativeDriver().startInBackground?.(parseInt(String(devices)) || 0);
  } catch {
    // The command says why there is no driver, once it has checked its arguments.
  }
}
