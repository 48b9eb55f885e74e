import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { type Context, openCuda, u64 } from '@warpline/cuda-core';
import { InvalidArgumentError, program } from 'commander';
import { benchModule } from '../gpu/kernels/generated';
import { median } from '../statistics';
import { gauges, type Reading } from './gauges';
import { type Load, Server, type Tally } from './requests';
import type { Ending } from './worker';

const ENDINGS: readonly Ending[] = ['exit', 'throw', 'terminate'];
/** How much each gauge may gain, for the steps in which pools and heaps grow. */
const SLACK: Reading = { deviceMiB: 128, pinnedMiB: 8, hostMiB: 128, descriptors: 0 };
/** Together, how long this thread can be held up before the device runs dry. */
const [BUSY_KERNELS, BUSY_MS] = [20, 5];

interface Options extends Omit<Load, 'maxBytes'> {
  rounds: number;
  workers: number;
  maxMib: number;
}

/** Keeps kernels queued, and counts the times that the device ran out of them. */
function keepBusy(ctx: Context) {
  const busy = ctx.loadModule(benchModule.ptx).kernel('busy', [u64]);
  const stream = ctx.createStream();
  const state = { stop: false, gaps: 0 };
  const launch = () => (busy.launch({ grid: 1, block: 1, stream }, BUSY_MS * 1e6), stream.fence());
  const fences = Array.from({ length: BUSY_KERNELS }, launch);
  const ended = (async () => {
    while (!state.stop) {
      await fences.shift();
      if (fences.at(-1)?.done) state.gaps++;
      fences.push(launch());
    }
  })();
  return async () => {
    state.stop = true;
    await ended;
    return state.gaps;
  };
}

function inWorker(load: Load, ending: Ending): Promise<Tally> {
  const worker = new Worker(join(__dirname, 'worker.js'), {
    workerData: { load, ending },
    execArgv: [],
  });
  return new Promise((resolve, reject) => {
    let tally: Tally;
    worker.on('message', (message: Tally) => {
      tally = message;
      if (ending === 'terminate') void worker.terminate();
    });
    worker.on('error', (error: Error) => error.message === 'on purpose' || reject(error));
    worker.on('exit', () => resolve(tally));
  });
}

async function run({ rounds, workers, maxMib, ...rest }: Options): Promise<void> {
  if (rounds < 3) program.error('--rounds must be at least 3');
  const load = { ...rest, maxBytes: maxMib * 2 ** 20 };
  const cuda = openCuda();
  using ctx = cuda.device(0).primaryContext();
  const read = gauges(cuda, ctx);
  const server = new Server(ctx, load);
  const stopBusy = keepBusy(ctx);
  const tallies = [server.tally];
  const readings: Reading[] = [];
  for (let round = 0; round < rounds; round++) {
    const others = Array.from({ length: workers }, (_, i) => {
      const number = round * workers + i;
      return inWorker({ ...load, seed: load.seed + number + 1 }, ENDINGS[number % ENDINGS.length]);
    });
    let ended = false;
    const all = Promise.all(others).finally(() => (ended = true));
    while (!ended) await server.serve();
    tallies.push(...(await all));
    // The gauges are read straight after requests, with no lull in which memory could go back.
    await Promise.all([server.serve(), setTimeout(150)]);
    readings.push(read());
    console.log(`Round ${round + 1}: ${JSON.stringify(readings.at(-1))}`);
  }
  const gaps = await stopBusy();
  const total = (key: keyof Tally) => tallies.reduce((sum, tally) => sum + tally[key], 0);
  console.log(
    `${ctx.device.name} (${cuda.backend}): ${total('right')} answers right, ${total('aborted')} aborted`,
  );
  console.log(
    `${rounds * workers} workers ended in mid-request. The busy stream ran dry ${gaps} times`,
  );
  // The first third warms up.
  const third = Math.floor(rounds / 3);
  for (const [gauge, slack] of Object.entries(SLACK) as [keyof Reading, number][]) {
    const over = (part: Reading[]) => median(part.map((reading) => reading[gauge]));
    const [before, after] = [
      over(readings.slice(-2 * third, -third)),
      over(readings.slice(-third)),
    ];
    console.log(
      `${gauge}: ${before}, then ${after}: ${after - before <= slack ? 'flat' : 'GROWING'}`,
    );
    if (after - before > slack) process.exitCode = 1;
  }
}

function count(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

void program
  .description(
    'Serves random requests on a device that is never idle. Exits 1 on a wrong byte or a leak.',
  )
  .option('--rounds <count>', 'rounds, each with new workers', count, 9)
  .option('--workers <count>', 'workers beside the main thread', count, 3)
  .option('--requests <count>', 'requests for each worker', count, 300)
  .option('--concurrency <count>', 'requests under way at once on each thread', count, 32)
  .option('--max-mib <size>', 'the largest request', count, 16)
  .option('--seed <number>', 'what the requests are drawn from', count, 1)
  .action(run)
  .parseAsync();
