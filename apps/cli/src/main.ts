import type * as Diverted from './diverted';
import { giveDriverHeadStart } from './head-start';
import type * as Program from './program';
import type * as Terminal from './terminal';

/** Runs the command line, and sets the process's exit status. */
export async function main(args: readonly string[]): Promise<void> {
  giveDriverHeadStart(args);
  /* eslint-disable @typescript-eslint/no-require-imports -- They load while the driver starts. */
  const { execute, runsUserKernels } = require('./program') as typeof Program;
  (require('./terminal') as typeof Terminal).guardOutput();
  if (!args.includes('--json') || !runsUserKernels(args[0])) {
    return await execute(args, (document) => process.stdout.write(document));
  }
  await (require('./diverted') as typeof Diverted).runDiverted(args);
}
