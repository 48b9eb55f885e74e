import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { arrays, type NDArray } from '@warpline/array';
import { openCuda } from '@warpline/cuda-core';
import { Encoder } from '@warpline/search';
import { Option, program } from 'commander';
import { Contender } from '../gpu/contender';
import { type Metric, Report } from '../report/report';
import { chain, type Inputs, WORK, type Work } from './work';

/** How many evenly spaced elements of each result are compared. `peers/arrays.py` takes the same. */
const SAMPLE = 509;
const WARM_UP = 250;

const FIRST = {
  title: 'The first call of a fused chain, nothing cached',
  bounds: { 'torch.compile': 0.1 },
};

const METRICS = Object.fromEntries(
  Object.entries({ first: FIRST, ...WORK }).map(([name, { title, bounds }]): [string, Metric] => {
    const targets = Object.entries(bounds).map(([peer, bound]) => ({
      bound,
      of: [name, peer] as const,
    }));
    return [name, { title, unit: 'ms', better: 'lower', targets }];
  }),
);

async function firstCall(report: Report, { np, a, b }: Inputs, python: Contender): Promise<void> {
  const began = performance.now();
  np.scope(() => void chain(a, b).evaluate());
  await np.stream.synchronize();
  report.add('Warpline', { first: performance.now() - began });
  report.add('torch.compile', { first: (await python.run('first')).milliseconds });
}

async function time({ np }: Inputs, { calls = 20, waits }: Work, call: () => NDArray) {
  // The device takes some 0.3 ms to turn from the other process to this one.
  np.scope(() => void call().evaluate());
  np.stream.synchronizeSync();
  const began = performance.now();
  await np.scope(async () => {
    for (let i = 0; i < calls; i++) {
      const result = calls > 100 ? call() : np.scope(call);
      if (waits) await result.data();
      result.evaluate().dispose();
    }
  });
  np.stream.synchronizeSync();
  return (performance.now() - began) / calls;
}

async function measure(
  report: Report,
  name: string,
  inputs: Inputs,
  python: Contender,
  rounds: number,
) {
  const work = WORK[name];
  const { bounds, calls = 20, tolerance = 1e-4 } = work;
  const call = await work.prepare(inputs);
  const result = call().evaluate().reshape(-1);
  const sample = result.slice([0, null, Math.ceil(result.size / SAMPLE) | 1]);
  const ours = (await sample.toArray()) as number[];
  for (const peer of Object.keys(bounds)) {
    const theirs = Object.values(await python.run(`sample ${name} ${peer}`));
    const error = Math.hypot(...theirs.map((value, i) => value - ours[i])) / Math.hypot(...theirs);
    if (!(error <= tolerance)) throw new Error(`${name} differs from ${peer}'s by ${error}`);
  }
  // Long enough for V8 to compile the path, as it has in a program that has run for a while.
  for (const until = performance.now() + WARM_UP; performance.now() < until;)
    await time(inputs, work, call);
  for (let round = 0; round < rounds; round++) {
    report.add('Warpline', { [name]: await time(inputs, work, call) });
    for (const peer of Object.keys(bounds)) {
      const { milliseconds } = await python.run(`repeat ${name} ${peer} ${calls}`);
      report.add(peer, { [name]: milliseconds });
    }
  }
  call.dispose?.();
  report.save();
}

async function run({ only, rounds }: { only: string[]; rounds: number }): Promise<void> {
  if (!Number.isInteger(rounds) || rounds < 1) program.error('--rounds takes a positive integer');
  const folder = mkdtempSync(join(tmpdir(), 'warpline-bench-'));
  try {
    await using python = new Contender([
      'python3',
      join(__dirname, '../../peers/arrays.py'),
      folder,
    ]);
    // The driver would otherwise remember the kernels of an earlier run.
    process.env['CUDA_CACHE_DISABLE'] = '1';
    const cuda = openCuda();
    if (cuda.backend !== 'cuda') program.error('This benchmark is for real GPUs');
    using ctx = cuda.device(0).primaryContext();
    console.log(cuda.device(0).name, JSON.stringify(await python.run('inputs')));
    const report = new Report('arrays', METRICS, ctx.device.name);
    const np = arrays(ctx);
    const [a, b] = await Promise.all(
      ['a', 'b'].map((name) => np.load(join(folder, `${name}.npy`))),
    );
    let loaded: Promise<Encoder> | undefined;
    const encoder = () =>
      (loaded ??= python.run('model').then(() => Encoder.load(np, folder, 'float16')));
    const inputs = { np, a, b, encoder };
    if (only.includes('first')) await firstCall(report, inputs, python);
    for (const name of only.filter((row) => row in WORK)) {
      await np.scope(() => measure(report, name, inputs, python, rounds));
    }
    (await loaded)?.[Symbol.dispose]();
    report.finish();
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const names = Object.keys(METRICS);
void program
  .description('Runs arrays, PyTorch and CuPy in turns. Exits 1 if a target is missed.')
  .addOption(new Option('--only <rows...>', 'what to measure').choices(names).default(names))
  .option('--rounds <count>', 'rounds of each row', Number, 5)
  .action(run)
  .parseAsync();
