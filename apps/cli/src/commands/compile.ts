import { stat } from 'node:fs/promises';
import { format, parse, resolve } from 'node:path';
import {
  compile,
  generateModule,
  type GenerateOptions,
  invalidArgument,
  type KernelDescriptions,
  sourcePathsOf,
} from '@warpline/cuda-core';
import type { CommandDefinition, Outcome } from '../command';
import { describeFailure, UsageError } from '../failure';
import { repeated } from '../flag-values';
import { readInput } from '../input-file';
import { assertWritable, writeOutputs } from '../output-file';
import { counted, printProblem, printable, size } from '../terminal';
import { rebuildOnChange } from '../watch';

interface CompileOptions {
  readonly arch?: string[];
  readonly output?: string;
  readonly define?: [name: string, value: string][];
  readonly include?: string[];
  readonly instance?: string[];
  readonly watch?: boolean;
  readonly json?: boolean;
  readonly verbose?: boolean;
}

/** What a source becomes. */
interface Product {
  readonly content: string | Uint8Array;
  readonly targets: readonly string[];
  readonly kernels: KernelDescriptions;
  readonly log: string;
}

function macro(text: string): [name: string, value: string] {
  const [name, ...value] = text.split('=');
  return [name, value.length > 0 ? value.join('=') : '1'];
}

function archList(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',')];
}

function kindOf(output: string): 'module' | 'cubin' | 'ptx' {
  if (/\.([cm]?ts|m?js)$/i.test(output)) return 'module';
  if (/\.cjs$/i.test(output)) throw new UsageError('A module ends in .ts, .js or .mjs, not .cjs.');
  return /\.cubin$/i.test(output) ? 'cubin' : 'ptx';
}

async function checkSource(source: string, output: string): Promise<void> {
  const [from, to] = await Promise.all([stat(source), stat(output).catch(() => undefined)]);
  if (from.isDirectory()) throw invalidArgument('The source', 'a file', source);
  if (from.dev === to?.dev && from.ino === to.ino) {
    throw new UsageError(`${output} is the source itself. Name another file with --output.`);
  }
}

async function produce(
  fileName: string,
  output: string,
  options: GenerateOptions,
): Promise<Product> {
  const kind = kindOf(output);
  if (kind === 'module') {
    const { name, ext } = parse(output);
    const language = /js$/i.test(ext) ? 'js' : 'ts';
    const generated = await generateModule(fileName, { ...options, name, language });
    return { ...generated, content: generated.text };
  }
  const { targets: [arch] = [], ...rest } = options;
  const compiled = await compile(await readInput(fileName), { ...rest, fileName, kind, arch });
  return { ...compiled, content: compiled.image, targets: [compiled.arch] };
}

/** `warpline compile` */
export const compileCommand: CommandDefinition<CompileOptions> = {
  name: 'compile',
  summary: 'Compile CUDA C++ to a typed module, PTX or a cubin with NVRTC. Needs no driver',
  configure(command) {
    command
      .argument('<file.cu>', 'the source')
      .option(
        '--arch <sm_XX>',
        'the target, or for a module several (default: the oldest, from sm_70)',
        archList,
      )
      .option(
        '-o, --output <file>',
        'a .ts or .js for a module, a .cubin, or else PTX (default: <file>.ptx)',
      )
      .option('-D, --define <name[=value]>', 'a macro; may be repeated', repeated(macro))
      .option('-I, --include <folder>', 'a folder of headers; may be repeated', repeated(String))
      .option(
        '--instance <name>',
        "a template's instance, such as 'sum<float>'; may be repeated",
        repeated(String),
      )
      .option('--watch', 'compile again whenever the source or a header changes');
  },
  async run({ operand: fileName, arch, define = [], include, instance, ...flags }) {
    const output = flags.output ?? format({ ...parse(fileName), base: '', ext: '.ptx' });
    const kind = kindOf(output);
    if (kind === 'cubin' && !arch) throw new UsageError('A cubin needs --arch, such as sm_90.');
    if (kind !== 'module' && arch && arch.length > 1) {
      throw new UsageError('Only a module, such as --output kernels.ts, holds several targets.');
    }
    if (flags.watch && flags.json) throw new UsageError('--watch cannot go with --json.');
    await checkSource(fileName, output);
    await assertWritable(output);
    const options = {
      targets: arch,
      defines: Object.fromEntries(define),
      includePaths: include,
      nameExpressions: instance,
    };

    async function build(): Promise<Outcome> {
      const { content, targets, log, ...product } = await produce(fileName, output, options);
      await writeOutputs([{ path: output, content }]);
      if (log) printProblem(log);
      const bytes = Buffer.byteLength(content);
      const kernels = Object.entries(product.kernels).map(([name, kernel]) => ({
        name,
        symbol: kernel.symbol,
        parameters: kernel.parameters.map(({ cpp }) => cpp),
      }));
      const what = kind === 'module' ? counted(kernels.length, 'kernel') : kind;
      return {
        report: { output: resolve(output), kind, arch: targets[0], targets, bytes, kernels, log },
        text: () =>
          `Wrote ${printable(output)}: ${what} for ${targets.join(', ')}, ${size(bytes)}.`,
      };
    }

    if (!flags.watch) return build();
    return rebuildOnChange(
      () => sourcePathsOf(fileName, options).catch(() => [fileName]),
      () =>
        build().then(
          ({ text }) => void process.stdout.write(`${text()}\n`),
          (error) => {
            const failure = describeFailure(error, flags.verbose === true);
            if (failure.status !== 1) throw error;
            printProblem(failure.text);
          },
        ),
    );
  },
};
