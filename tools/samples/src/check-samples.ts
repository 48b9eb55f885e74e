import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import ts from 'typescript';
import type { Sample } from './samples';

/** The root of the checkout. */
export const checkout = resolve(__dirname, '../../..');

const TIMEOUT_MS = 120_000;

/** Writes each file's JavaScript beside it, and gives each file's type errors. */
function compile(files: readonly string[], samples: readonly Sample[]): string[] {
  const program = ts.createProgram(files, {
    strict: true,
    skipLibCheck: true,
    module: ts.ModuleKind.Node20,
    target: ts.ScriptTarget.ES2022,
    types: ['node'],
  });
  return files.map((path, index) => {
    const file = program.getSourceFile(path) as ts.SourceFile;
    const { page, line: fence } = samples[index];
    program.emit(file);
    return ts
      .getPreEmitDiagnostics(program, file)
      .map(({ start = 0, messageText }) => {
        const line = fence + 1 + file.getLineAndCharacterOfPosition(start).line;
        return `${page}:${line}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
      })
      .join('\n');
  });
}

/** A conformance suite does nothing by itself, so the command runs it. */
function commandLine({ code }: Sample, script: string, args: readonly string[]): string[] {
  if (!/^export default defineSuite\(/m.test(code)) return [script, ...args];
  const flags = ['--backend', 'sim', '--sim-devices', '2', '--no-skips'];
  return [join(checkout, 'bin/warpline.js'), 'conformance', '--suite', script, ...flags];
}

/** Runs Node on the simulator, and says what went wrong, if anything. */
async function run(args: readonly string[], cwd: string): Promise<string> {
  const env = { ...process.env, WARPLINE_BACKEND: 'sim', WARPLINE_CACHE_DIR: join(cwd, 'cache') };
  const options = { cwd, env, timeout: TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
  try {
    // A warning, such as one of a resource left undisposed, is a fault in a sample.
    return (await promisify(execFile)(process.execPath, args, options)).stderr;
  } catch (error) {
    const { message, killed, stdout } = error as Error & { killed?: boolean; stdout?: string };
    return killed ? `It did not end in ${TIMEOUT_MS / 1000} s` : `${message}${stdout ?? ''}`;
  }
}

/**
 * Compiles each sample as a strict ES module outside the checkout, and runs it with its `argsOf`.
 * Gives what is wrong with each, or an empty string.
 */
export async function checkSamples(
  samples: readonly Sample[],
  argsOf: (sample: Sample) => readonly string[],
): Promise<string[]> {
  const folder = mkdtempSync(join(tmpdir(), 'warpline-samples-'));
  try {
    symlinkSync(join(checkout, 'node_modules'), join(folder, 'node_modules'));
    const files = samples.map((_, index) => join(folder, `${index}.mts`));
    files.forEach((file, index) => writeFileSync(file, samples[index].code));
    const problems = compile(files, samples);

    const queue = samples.entries();
    const work = async () => {
      for (const [index, sample] of queue) {
        problems[index] ||= await run(
          commandLine(sample, `./${index}.mjs`, argsOf(sample)),
          folder,
        );
      }
    };
    await Promise.all(Array.from({ length: availableParallelism() }, work));
    return problems;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
