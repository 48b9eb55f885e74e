import type { Metric } from '../report/report';

/** The files that the benchmark expects, without `.gguf`. The first is the one for start-up and memory. */
export const MODELS = ['8b-Q4_K_M', '8b-Q8_0', '1b-Q4_K_M', '8b-BF16'] as const;

/** Tokens that each sequence decodes. */
export const DECODED = 128;

/** A job that both engines are timed on, in tokens a second. */
export interface Work {
  readonly title: string;
  readonly model: (typeof MODELS)[number];
  /** Whether the prompt is timed, or the decoding that follows it. */
  readonly timed: 'prompt' | 'decoding';
  readonly prompt: number;
  readonly sequences: number;
  /** The least speed, as a multiple of llama.cpp's. */
  readonly target: number;
}

/** What an engine needs to know of a work. */
export type Job = Pick<Work, 'timed' | 'prompt' | 'sequences'>;

function decoding(
  model: Work['model'],
  target: number,
  detail = '',
  prompt = 1,
  sequences = 1,
): Work {
  return {
    title: `Decoding ${model}${detail}`,
    model,
    timed: 'decoding',
    prompt,
    sequences,
    target,
  };
}

function reading(model: Work['model'], target: number, prompt: number): Work {
  return {
    title: `A prompt of ${prompt} tokens, ${model}`,
    model,
    timed: 'prompt',
    prompt,
    sequences: 1,
    target,
  };
}

export const WORKS: readonly Work[] = [
  decoding('8b-Q4_K_M', 1.25),
  decoding('8b-Q8_0', 1.25),
  decoding('1b-Q4_K_M', 1.25),
  decoding('8b-BF16', 1.1),
  decoding('8b-Q4_K_M', 1.25, ' after 8192 tokens', 8192),
  decoding('8b-Q4_K_M', 1.25, ', 32 sequences', 16, 32),
  ...[512, 4096].flatMap((prompt) => [
    reading('8b-Q4_K_M', 1, prompt),
    reading('8b-BF16', 0.7, prompt),
  ]),
];

export const PEER = 'llama.cpp';

/** The name of the metric that gives a work's speed as a share of the memory's bandwidth. */
export const shareOf = ({ title }: Work) => `${title}, share of memory bandwidth`;

function metricsOf(work: Work): Metric[] {
  const { title, target, timed, model } = work;
  const speed: Metric = {
    title,
    unit: 'tokens/s',
    better: 'higher',
    targets: [{ bound: target, of: [title, PEER] }],
  };
  if (timed === 'prompt') return [speed];
  const targets = model === '8b-BF16' ? [{ bound: 70 }] : [];
  return [speed, { title: shareOf(work), unit: '%', better: 'higher', targets }];
}

export const METRICS: Record<string, Metric> = {
  ...Object.fromEntries(WORKS.flatMap(metricsOf).map((metric) => [metric.title, metric])),
  firstToken: {
    title: `From starting the process to the first token, ${MODELS[0]}`,
    unit: 's',
    better: 'lower',
    targets: [{ bound: 0.5, of: ['firstToken', PEER] }],
  },
  overhead: {
    title: 'Device memory beyond the weights and the KV pages in use',
    unit: 'MiB',
    better: 'lower',
    targets: [{ bound: 1024 }],
  },
};
