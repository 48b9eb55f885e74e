import type { Command } from 'commander';

/** What a command found. The program prints it, in the form that was asked for. */
export interface Outcome {
  /** The `--json` document. */
  readonly report: object;
  /** The same for people. Text from outside must go through `printable` or `table`. */
  text(): string;
  /** Whether that text was printed as it came, and is not to be printed again. */
  readonly streamed?: boolean;
  /** Why a check failed. It goes to stderr after the report, and the command fails. */
  readonly problem?: string;
  /** The exit status for that problem. The default is 1. */
  readonly status?: number;
}

/** One command. To add one, define it in `commands/` and list it in `program.ts`. */
export interface CommandDefinition<Options> {
  readonly name: string;
  readonly summary: string;
  /** Whether it runs the user's kernels, whose `printf` must be kept out of `--json`. */
  readonly runsUserKernels?: boolean;
  /** Declares its operand, if it has one, and its flags. `--json` and `--verbose` are added. */
  configure(command: Command): void;
  /** Does the work. What it throws becomes a message and an exit status: see `failure.ts`. */
  run(options: Options & { readonly operand: string }): Promise<Outcome>;
}
