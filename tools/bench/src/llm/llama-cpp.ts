import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { median } from '../statistics';
import { DECODED, type Work } from './works';

const ON_GPU = ['-ngl', '99', '-fa', 'on'];

/** Its streams for independent branches help some models and hinder others, so both ways are timed. */
const ENVIRONMENTS = [{}, { GGML_CUDA_GRAPH_OPT: '1' }];

/** The programs of a llama.cpp build. */
export class LlamaCpp {
  constructor(private readonly folder: string) {}

  /** Each round's tokens a second, at the settings whose median is best. It samples no token. */
  speeds(file: string, work: Work, rounds: number): number[] {
    const tries =
      work.timed === 'prompt'
        ? this.#bench(file, rounds, [
            '-p',
            work.prompt,
            '-n',
            0,
            '-b',
            4096,
            '-ub',
            '512,2048,4096',
          ])
        : ENVIRONMENTS.flatMap((env) => this.#decoding(file, work, rounds, env));
    return tries.reduce((best, speeds) => (median(speeds) > median(best) ? speeds : best));
  }

  /** Commands that print one token, with the settings that might start soonest. */
  starts(file: string, prompt: string): string[][] {
    const lean = ['--no-warmup', '-fit', 'off', '-c', '512', '-no-cnv', '--temp', '0', '-n', '1'];
    const command = [
      join(this.folder, 'llama-completion'),
      '-m',
      file,
      '-p',
      prompt,
      ...ON_GPU,
      ...lean,
    ];
    return ['mmap', 'none'].map((mode) => [...command, '--load-mode', mode]);
  }

  /** A text's tokens, and the logits that follow them. */
  logits(file: string, text: string): { tokens: number[]; logits: Float32Array } {
    const folder = mkdtempSync(join(tmpdir(), 'warpline-bench-'));
    try {
      const saving = ['--save-logits', '--logits-output-dir', folder];
      this.#run('llama-debug', ['-m', file, '-p', text, '-c', 512, '--no-warmup', ...saving]);
      const saved = (suffix: string) =>
        Uint8Array.from(
          readFileSync(join(folder, `llamacpp-${basename(file, '.gguf')}${suffix}.bin`)),
        ).buffer;
      return { tokens: [...new Int32Array(saved('-tokens'))], logits: new Float32Array(saved('')) };
    } finally {
      rmSync(folder, { recursive: true });
    }
  }

  #decoding(file: string, { prompt, sequences }: Work, rounds: number, env: object): number[][] {
    if (sequences === 1)
      return this.#bench(file, rounds, ['-p', 0, '-n', DECODED, '-d', prompt - 1], env);
    // The first round warms it up.
    const batches = Array(rounds + 1)
      .fill(sequences)
      .join();
    const size = ['-c', sequences * 256, '-npp', prompt, '-ntg', DECODED, '-npl', batches];
    const output = this.#run(
      'llama-batched-bench',
      ['-m', file, ...size, '--output-format', 'jsonl'],
      env,
    );
    return [
      recordsOf<{ speed_tg: number }>(output)
        .slice(1)
        .map((record) => record.speed_tg),
    ];
  }

  #bench(file: string, rounds: number, flags: (string | number)[], env = {}): number[][] {
    const output = this.#run(
      'llama-bench',
      ['-m', file, '-r', rounds, '-o', 'jsonl', ...flags],
      env,
    );
    return recordsOf<{ samples_ts: number[] }>(output).map((record) => record.samples_ts);
  }

  #run(program: string, flags: (string | number)[], env = {}): string {
    return execFileSync(join(this.folder, program), [...ON_GPU, ...flags.map(String)], {
      env: { ...process.env, ...env },
      encoding: 'utf8',
      stdio: 'pipe',
    });
  }
}

function recordsOf<T>(output: string): T[] {
  return output
    .split('\n')
    .flatMap((line) => (line.startsWith('{') ? (JSON.parse(line) as T) : []));
}
