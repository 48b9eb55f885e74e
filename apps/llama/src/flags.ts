import type { Backend } from '@warpline/cuda-core';
import bytes from 'bytes-iec';
import { Command, InvalidArgumentError, Option } from 'commander';

/** What the command line asks for. */
export interface Flags {
  readonly path: string;
  readonly prompt: string;
  readonly tokens: number;
  readonly backend: Backend;
  readonly simDevices?: number;
  readonly devices?: number[];
  readonly budget?: number;
}

/** Reads the process's arguments. Wrong usage ends it with status 2. */
export function readFlags(): Flags {
  const command = new Command('llama')
    .description('Prints a prompt and its greedy continuation.')
    .argument('<model>', 'a llama GGUF file, or any part of a split one')
    .option('--prompt <text>', 'the text to continue', '')
    .option('--tokens <n>', 'the most tokens to add', wholeNumber, 64)
    .addOption(
      new Option('--backend <name>', 'the real driver or the simulator')
        .choices(['cuda', 'sim'])
        .default('cuda'),
    )
    .option('--sim-devices <n>', 'how many devices to simulate (default: 1)', wholeNumber)
    .option('--devices <list>', 'such as 0,1 (default: all)', (list) =>
      list.split(',').map(wholeNumber),
    )
    .option('--budget <size>', 'the most memory for weights on each device', size)
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
    .parse();
  const flags = { ...command.opts<Omit<Flags, 'path'>>(), path: command.args[0] };
  if (flags.simDevices !== undefined && flags.backend !== 'sim') {
    command.error('error: --sim-devices needs --backend sim');
  }
  return flags;
}

function wholeNumber(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected a whole number.');
}

function size(text: string): number {
  // The library reads what it does not recognise as its leading digits, so the form is checked here.
  const wellFormed = /^\d+(\.\d+)? *([kmgt]i?)?b?$/i.test(text);
  const value = wellFormed ? bytes.parse(text.replace(/b?$/i, 'b')) : null;
  if (value !== null) return value;
  throw new InvalidArgumentError('Expected a size such as 700kB or 1.5GiB.');
}
