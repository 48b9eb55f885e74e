import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { type Context, u64 } from '@warpline/cuda-core';
import { InvalidArgumentError, program } from 'commander';
import { benchModule } from '../gpu/kernels/generated';
import { median } from '../statistics';
import { readGauges, type Reading } from './gauges';
import type { Load } from './requests';
import { type Order, SoakThread, type Status } from './thread';
import type { Ending } from './worker';

const ENDINGS: readonly Ending[] = ['exit', 'throw', 'terminate'];
/** How much each gauge may gain, for the steps in which pools and heaps grow. */
const SLACK: Reading = { deviceMiB: 128, pinnedMiB: 16, hostMiB: 128, descriptors: 0 };
const [BUSY_KERNELS, BUSY_MS] = [20, 5];

interface Options extends Omit<Load, 'maxBytes'> {
  rounds: number;
  workers: number;
  maxMib: number;
}

type Remote = ReturnType<typeof inWorker>;

/** What a part of the soak did: a reading for each round, and each thread's last status. */
type Outcome = [readings: Reading[], threads: Status[]];

const total = (threads: Status[], key: keyof Status) =>
  threads.reduce((sum, status) => sum + status[key], 0);

function inWorker(load: Load, ending: Ending) {
  const worker = new Worker(join(__dirname, 'worker.js'), { workerData: load, execArgv: [] });
  worker.on('error', (error: Error) => {
    if (error.message !== 'on purpose') throw error;
  });
  const obey = async (order: Order | Ending) => {
    worker.postMessage(order);
    return (await once(worker, 'message'))[0] as Status;
  };
  const end = async () => {
    const exited = new Promise((resolve) => worker.on('exit', resolve));
    await obey(ending);
    if (ending === 'terminate') void worker.terminate();
    await exited;
  };
  return { obey, end };
}

/** Every thread serves beside a kernel of its own that runs from the first round to the last. */
async function neverIdle(main: SoakThread, rounds: number, workers: Remote[]): Promise<Outcome> {
  const all = (order: Order) => Promise.all([main, ...workers].map((one) => one.obey(order)));
  // The driver loads a kernel only when none is running.
  await all('serve');
  await all('occupy');
  const readings: Reading[] = [];
  while (readings.length < rounds) {
    readings.push(readGauges(main.ctx, total(await all('serve'), 'pinnedBytes')));
  }
  const threads = await all('vacate');
  await Promise.all(workers.map(({ end }) => end()));
  return [readings, threads];
}

/** Each round has new workers, while this thread serves and keeps short kernels queued. */
async function turnover(main: SoakThread, rounds: number, start: () => Remote[]): Promise<Outcome> {
  await using _ = keepBusy(main.ctx);
  const [readings, threads]: Outcome = [[], []];
  while (readings.length < rounds) {
    const lives = start().map(async ({ obey, end }) => {
      threads.push(await obey('serve'));
      await end();
    });
    let ended = false;
    const all = Promise.all(lives).finally(() => (ended = true));
    while (!ended) await main.serve();
    await all;
    // The gauges are read straight after requests, with no lull in which memory could go back.
    const [{ pinnedBytes }] = await Promise.all([main.obey('serve'), setTimeout(150)]);
    readings.push(readGauges(main.ctx, pinnedBytes));
  }
  return [readings, [...threads, await main.obey('serve')]];
}

function keepBusy(ctx: Context): AsyncDisposable {
  const busy = ctx.loadModule(benchModule.ptx).kernel('busy', [u64]);
  const stream = ctx.createStream();
  const launch = () => (busy.launch({ grid: 1, block: 1, stream }, BUSY_MS * 1e6), stream.fence());
  const fences = Array.from({ length: BUSY_KERNELS }, launch);
  let stop = false;
  const ended = (async () => {
    while (!stop) {
      await fences.shift();
      fences.push(launch());
    }
  })();
  return { [Symbol.asyncDispose]: () => ((stop = true), ended) };
}

function judge(title: string, [readings, threads]: Outcome): void {
  console.log(
    `${title}: ${total(threads, 'right')} answers right, ${total(threads, 'aborted')} aborted`,
  );
  // The first third warms up.
  const third = Math.floor(readings.length / 3);
  for (const [gauge, slack] of Object.entries(SLACK) as [keyof Reading, number][]) {
    const values = readings.map((reading) => reading[gauge]);
    const [before, after] = [
      median(values.slice(-2 * third, -third)),
      median(values.slice(-third)),
    ];
    const verdict = after - before <= slack ? 'flat' : 'GROWING';
    console.log(`  ${gauge}: ${before}, then ${after}: ${verdict} (${values.join(' ')})`);
    if (after - before > slack) process.exitCode = 1;
  }
}

async function run({ rounds, workers, maxMib, ...rest }: Options): Promise<void> {
  if (rounds < 3) program.error('--rounds must be at least 3');
  const load = { ...rest, maxBytes: maxMib * 2 ** 20 };
  let started = 0;
  const start = () =>
    Array.from({ length: workers }, () =>
      inWorker({ ...load, seed: load.seed + ++started }, ENDINGS[started % ENDINGS.length]),
    );
  const main = new SoakThread(load);
  using ctx = main.ctx;
  console.log(`${ctx.device.name} (${main.cuda.backend})`);
  judge('Never idle', await neverIdle(main, rounds, start()));
  main.forgetTally();
  judge('New workers in each round', await turnover(main, rounds, start));
}

function count(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

void program
  .description(
    'Serves random requests on a device that is never idle. Exits 1 on a wrong byte or a leak.',
  )
  .option('--rounds <count>', 'rounds of each part', count, 9)
  .option('--workers <count>', 'workers beside the main thread', count, 3)
  .option('--requests <count>', 'requests for each thread in a round', count, 300)
  .option('--concurrency <count>', 'requests under way at once on each thread', count, 32)
  .option('--max-mib <size>', 'the largest request', count, 16)
  .option('--seed <number>', 'what the requests are drawn from', count, 1)
  .action(run)
  .parseAsync();
