import { runDiverted } from './diverted';
import { execute, runsUserKernels } from './program';
import { guardOutput } from './terminal';

/** Runs the command line, and sets the process's exit status. */
export function main(args: readonly string[]): Promise<void> {
  guardOutput();
  if (args.includes('--json') && runsUserKernels(args[0])) return runDiverted(args);
  return execute(args, (document) => process.stdout.write(document));
}
