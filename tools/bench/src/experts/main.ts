import { copyFile, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { type Context, openCuda, u8 } from '@warpline/cuda-core';
import { loadLlm } from '@warpline/llm';
import { openModel } from '@warpline/model-cache';
import { program } from 'commander';
import { LlamaCpp } from '../llm/llama-cpp';
import { speedOf } from '../llm/warpline';
import { DECODED, PEER } from '../llm/works';
import { type Metric, Report } from '../report/report';
import { median } from '../statistics';
import { routeEvenly, skew } from './routings';

const MODEL = '30b-a3b-Q4_K_M';
const WORK = { timed: 'decoding', prompt: 1, sequences: 1 } as const;
const PROMPT = [300, 4000, 50_000, 600];

type Routing = 'even' | 'skewed';

const speed = (title: string, targets: Metric['targets']): Metric => ({
  title,
  unit: 'tokens/s',
  better: 'higher',
  targets,
});

const metricsOf = (routing: Routing, ...targets: Metric['targets']): Record<string, Metric> => {
  const title = `30B-A3B with a quarter of its experts on the GPU, ${routing} routing`;
  return {
    [routing]: speed(title, targets),
    [`${routing}Hits`]: { title: `${title}: hit rate`, unit: '%', better: 'higher', targets: [] },
    [`${routing}Limit`]: {
      title: `${title}: share of the limit`,
      unit: '%',
      better: 'higher',
      targets: [{ bound: 80 }],
    },
  };
};

const METRICS = {
  resident: speed('Decoding 30B-A3B Q4_K_M, resident', [{ bound: 1.25, of: ['resident', PEER] }]),
  ...metricsOf('even'),
  ...metricsOf('skewed', { bound: 1.5, of: ['skewed', PEER] }),
};

/** Bytes a second from pinned memory to the device. */
async function linkSpeed(on: Context): Promise<number> {
  using host = on.allocPinned(u8, 2 ** 28);
  using device = on.alloc(u8, host.length);
  let least = Infinity;
  for (let round = 0; round < 5; round++) {
    const start = performance.now();
    for (let i = 0; i < 4; i++) device.copyFrom(host);
    await on.stream.fence();
    least = Math.min(least, performance.now() - start);
  }
  return (4000 * host.bytes) / least;
}

/** The peer keeps the last quarter of the layers' experts on the GPU. Warpline gets as many bytes. */
async function quarterOf(file: string) {
  await using model = await openModel(file);
  const cpuLayers = 0.75 * model.metadata.number('qwen3moe.block_count');
  const left = model.select('*_exps.weight').filter(({ layer = 0 }) => layer < cpuLayers);
  return { cpuLayers, budget: left.reduce((bytes, tensor) => bytes - tensor.bytes, model.bytes) };
}

async function run(options: { models: string; llamaCpp: string; rounds: number }): Promise<void> {
  const cuda = openCuda();
  if (cuda.backend !== 'cuda') program.error('This benchmark is for real GPUs');
  using on = cuda.device(0).primaryContext();
  const report = new Report('experts', METRICS, on.device.name);
  const { rounds } = options;
  const peer = new LlamaCpp(options.llamaCpp);
  const file = join(options.models, `${MODEL}.gguf`);
  const [{ cpuLayers, budget }, link] = [await quarterOf(file), await linkSpeed(on)];

  const residents: number[] = [];
  {
    await using llm = await loadLlm(file, { on });
    await peer.check(file, llm);
    await speedOf(llm, WORK);
    while (residents.length < rounds) residents.push(await speedOf(llm, WORK));
  }
  for (const resident of residents) report.add('Warpline', { resident });
  for (const resident of peer.speeds(file, WORK, rounds)) report.add(PEER, { resident });

  const logitsOf = async (copy: string) => {
    await using llm = await loadLlm(copy, { on });
    return await llm.logits(PROMPT);
  };
  const measure = async (routing: Routing, copy: string) => {
    const expected = await logitsOf(copy);
    await using llm = await loadLlm(copy, { on, budget });
    await speedOf(llm, WORK);
    for (let round = 0; round < rounds; round++) {
      const [before, speed, after] = [llm.stats, await speedOf(llm, WORK), llm.stats];
      const [hits, misses, bytes] = (
        ['expertHits', 'expertMisses', 'expertBytesMissed'] as const
      ).map((key) => after[key] - before[key]);
      const leastSeconds = 1 / median(residents) + bytes / (DECODED + 1) / link;
      report.add('Warpline', {
        [routing]: speed,
        [`${routing}Hits`]: (100 * hits) / (hits + misses),
        [`${routing}Limit`]: 100 * speed * leastSeconds,
      });
    }
    if (!isDeepStrictEqual(await llm.logits(PROMPT), expected))
      throw new Error("The logits are not the resident model's");
    report.save();
  };

  const folder = await mkdtemp(join(tmpdir(), 'warpline-bench-'));
  try {
    const copy = join(folder, `${MODEL}.gguf`);
    await copyFile(file, copy);
    await routeEvenly(copy);
    await measure('even', copy);
    await skew(copy);
    await measure('skewed', copy);
    for (const skewed of peer.speedsOnCpu(copy, cpuLayers, rounds)) report.add(PEER, { skewed });
  } finally {
    await rm(folder, { recursive: true });
  }
  report.finish();
}

void program
  .description('Times a mixture of experts beside llama.cpp. Exits 1 if a target is missed.')
  .requiredOption('--models <folder>', `holds ${MODEL}.gguf`)
  .requiredOption('--llama-cpp <folder>', "llama.cpp's programs, built for this GPU")
  .option('--rounds <count>', 'rounds of each work', Number, 5)
  .action(run)
  .parseAsync();
