import { Command, CommanderError } from 'commander';
import type { CommandDefinition, Outcome } from './command';
import { describeFailure } from './failure';
import { jsonText, printProblem } from './terminal';

/** Every command, in the order that the help lists them. */
const NAMES = 'demo chat generate tokenize serve inspect load compile run conformance doctor'.split(
  ' ',
);

/** `commands/NAME.ts` exports `NAMECommand`. Loading them all would add a tenth of a second to each. */
function commandNamed(name: string): CommandDefinition<never> {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  return (require(`./commands/${name}`) as Record<string, CommandDefinition<never>>)[
    `${name}Command`
  ];
}

/** Whether the command of this name runs kernels that may print. */
export function runsUserKernels(name: string): boolean {
  return NAMES.includes(name) && commandNamed(name).runsUserKernels === true;
}

/** The parser of the `chosen` command, or else of all. `present` is given the outcome of the one that runs. */
export function buildProgram(
  present: (outcome: Outcome, json: boolean) => void,
  chosen = '',
): Command {
  const commands = (NAMES.includes(chosen) ? [chosen] : NAMES).map(commandNamed);
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- It lies outside rootDir.
  const { version } = require('../package.json') as { version: string };
  const program = new Command('warpline')
    .description('CUDA for TypeScript')
    .version(version)
    // Usage errors are thrown, to be reported like any other.
    .exitOverride()
    .configureOutput({ outputError: () => undefined });

  for (const { name, summary, configure, run } of commands) {
    const command = program.command(name).description(summary);
    configure(command);
    command
      .option('--json', 'write one JSON document to stdout')
      .option('--verbose', 'show the whole of an error, such as a compiler log')
      .action(async () => {
        const options = command.opts();
        const outcome = await run({
          ...options,
          operand: command.args[0],
          operands: command.args,
        } as never);
        present(outcome, options.json === true);
      });
  }
  return program;
}

/** Runs a command line, prints what came of it, and sets the exit status. */
export async function execute(
  args: readonly string[],
  writeDocument: (json: string) => void,
): Promise<void> {
  const printJson = (document: object) => writeDocument(`${jsonText(document)}\n`);
  const program = buildProgram(({ report, text, streamed, problem, status = 1 }, json) => {
    if (json) printJson(report);
    else if (!streamed) process.stdout.write(`${text()}\n`);
    if (problem === undefined) return;
    printProblem(problem);
    process.exitCode = status;
  }, args[0]);

  try {
    await program.parseAsync(args, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return;
    // The flags are read from the arguments themselves, because parsing may be what failed.
    const { status, text, fields } = describeFailure(error, args.includes('--verbose'));
    process.exitCode = status;
    printProblem(text);
    if (args.includes('--json')) printJson({ error: fields });
  }
}
