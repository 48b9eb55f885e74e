// Runs the cases that its parent sends, one at a time, on the backend named by its argument.
import type { Backend } from '@warpline/cuda-core';
import { openBackend } from './backend';
import type { Launch } from './cases/case';
import { Executor } from './executor';

/** A case's outputs, or why there are none. */
export type Outcome = { outputs: Uint8Array } | { error: string };

/** `poisoned` says that this process can run nothing more. */
export type Reply = Outcome & { poisoned?: boolean };

const context = openBackend(process.argv[2] as Backend)
  .device(0)
  .primaryContext();
const executor = new Executor(context);

async function attempt(launch: Launch): Promise<Reply> {
  try {
    return { outputs: await executor.run(launch) };
  } catch (error) {
    try {
      await context.synchronize();
      return { error: String(error) };
    } catch {
      return { error: String(error), poisoned: true };
    }
  }
}

process.on('message', async (launch: Launch) => process.send?.(await attempt(launch)));
