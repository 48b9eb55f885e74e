import { stat } from 'node:fs/promises';
import { format, parse, resolve } from 'node:path';
import { compile } from '@warpline/cuda-core';
import type { CommandDefinition } from '../command';
import { UsageError } from '../failure';
import { repeated } from '../flag-values';
import { readInput } from '../input-file';
import { writeOutputs } from '../output-file';
import { printProblem, printable, size } from '../terminal';

interface CompileOptions {
  readonly arch?: string;
  readonly output?: string;
  readonly define?: [name: string, value: string][];
  readonly include?: string[];
}

function macro(text: string): [name: string, value: string] {
  const [name, ...value] = text.split('=');
  return [name, value.length > 0 ? value.join('=') : '1'];
}

async function assertDistinct(source: string, output: string): Promise<void> {
  const [from, to] = await Promise.all([stat(source), stat(output).catch(() => undefined)]);
  if (from.dev === to?.dev && from.ino === to.ino) {
    throw new UsageError(`${output} is the source itself. Name another file with --output.`);
  }
}

/** `warpline compile` */
export const compileCommand: CommandDefinition<CompileOptions> = {
  name: 'compile',
  summary: 'Compile CUDA C++ to PTX or a cubin with NVRTC. Needs no driver',
  configure(command) {
    command
      .argument('<file.cu>', 'the source')
      .option('--arch <sm_XX>', 'the target (default: the oldest that NVRTC supports, from sm_70)')
      .option('-o, --output <file>', 'a .cubin for a cubin, or else PTX (default: <file>.ptx)')
      .option('-D, --define <name[=value]>', 'a macro; may be repeated', repeated(macro))
      .option('-I, --include <folder>', 'a folder of headers; may be repeated', repeated(String));
  },
  async run({ operand: fileName, arch, define = [], include, ...options }) {
    const output = options.output ?? format({ ...parse(fileName), base: '', ext: '.ptx' });
    const kind = /\.cubin$/i.test(output) ? 'cubin' : 'ptx';
    if (kind === 'cubin' && !arch) throw new UsageError('A cubin needs --arch, such as sm_90.');
    await assertDistinct(fileName, output);

    const source = await readInput(fileName);
    const compiled = await compile(source.toString(), {
      fileName,
      kind,
      arch,
      defines: Object.fromEntries(define),
      includePaths: include,
    });
    await writeOutputs([{ path: output, content: compiled.image }]);

    const { log } = compiled;
    if (log.trim()) printProblem(log.trim());
    const bytes = Buffer.byteLength(compiled.image);
    return {
      report: { output: resolve(output), kind, arch: compiled.arch, bytes, log },
      text: () => `Wrote ${printable(output)}: ${kind} for ${compiled.arch}, ${size(bytes)}.`,
    };
  },
};
