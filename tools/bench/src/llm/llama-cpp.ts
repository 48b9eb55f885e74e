import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { Llm } from '@warpline/llm';
import { median } from '../statistics';
import { DECODED, type Job } from './works';

const ON_GPU = ['-ngl', '99', '-fa', 'on'];

/** Its streams for independent branches help some models and hinder others, so both ways are timed. */
const ENVIRONMENTS = [{}, { GGML_CUDA_GRAPH_OPT: '1' }];

/** llama.cpp rounds activations to 8 bits, which moves a deep random model's logits by up to a fifth. Unrelated ones differ by 141. */
const MAX_DIFFERENCE = 25;

const bestOf = (tries: number[][]) =>
  tries.reduce((best, speeds) => (median(speeds) > median(best) ? speeds : best));

/** The programs of a llama.cpp build. */
export class LlamaCpp {
  constructor(private readonly folder: string) {}

  /** Each round's tokens a second, at the settings whose median is best. It samples no token. */
  speeds(file: string, work: Job, rounds: number): number[] {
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
    return bestOf(tries);
  }

  /** The same for decoding, with the experts of the first layers on the CPU. */
  speedsOnCpu(file: string, layers: number, rounds: number): number[] {
    const threads = [0.75, 1].map((share) => Math.ceil(share * availableParallelism())).join();
    return bestOf(
      this.#bench(file, rounds, ['-p', 0, '-n', DECODED, '-ncmoe', layers, '-t', threads]),
    );
  }

  /** Throws unless the two engines' logits for a text are alike. */
  async check(file: string, llm: Llm): Promise<void> {
    const { tokens, logits } = this.#logits(file, 'Once upon a time there was a GPU');
    const length = (values: Float32Array) =>
      Math.sqrt(values.reduce((sum, value) => sum + value ** 2, 0));
    const differences = (await llm.logits(tokens)).map((logit, i) => logit - logits[i]);
    const difference = (100 * length(differences)) / length(logits);
    const message = `The logits of ${basename(file)} are ${difference}% from llama.cpp's`;
    if (!(difference < MAX_DIFFERENCE)) throw new Error(message);
    console.error(message);
  }

  /** Commands that print one token and nothing before it, with the settings that might start soonest. */
  starts(file: string, prompt: string): string[][] {
    const lean = ['--no-warmup', '-fit', 'off', '-c', '512', '-no-cnv', '--temp', '0', '-n', '1'];
    const command = [
      join(this.folder, 'llama-completion'),
      '-m',
      file,
      '-p',
      prompt,
      '--no-display-prompt',
      ...ON_GPU,
      ...lean,
    ];
    return ['mmap', 'none'].map((mode) => [...command, '--load-mode', mode]);
  }

  /** A text's tokens, and the logits that follow them. */
  #logits(file: string, text: string): { tokens: number[]; logits: Float32Array } {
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

  #decoding(file: string, { prompt, sequences }: Job, rounds: number, env: object): number[][] {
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
