import { fork } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { join } from 'node:path';

/**
 * Runs the command line in a child whose stdout is this process's stderr, and passes on only its
 * JSON document. The driver writes a kernel's `printf` straight to descriptor 1, which Node cannot
 * point elsewhere within a process.
 */
export async function runDiverted(args: readonly string[]): Promise<void> {
  const child = fork(join(__dirname, 'diverted-main.js'), args, { stdio: [0, 2, 2, 'ipc'] });
  child.on('message', (document: string) => process.stdout.write(document));
  const [status, signal] = (await once(child, 'close')) as [number | null, NodeJS.Signals];
  process.exitCode ??= status ?? 128 + constants.signals[signal];
}
