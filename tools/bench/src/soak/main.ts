import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { InvalidArgumentError, program } from 'commander';
import { median } from '../statistics';
import { readGauges, type Reading } from './gauges';
import type { Load } from './requests';
import { type Order, SoakThread, type Status } from './thread';
import type { Ending } from './worker';

const ENDINGS: readonly Ending[] = ['exit', 'throw', 'terminate'];
/** How much each gauge may gain, for the steps in which pools and heaps grow. */
const SLACK: Reading = { deviceMiB: 128, pinnedMiB: 16, hostMiB: 128, descriptors: 0 };

interface Options extends Omit<Load, 'maxBytes'> {
  rounds: number;
  workers: number;
  maxMib: number;
}

type Remote = ReturnType<typeof inWorker>;

/** What a part of the soak did: a reading for each round, and each thread's status after it. */
type Outcome = [readings: Reading[], statuses: Status[]];

const total = (statuses: Status[], key: keyof Status) =>
  statuses.reduce((sum, status) => sum + status[key], 0);

function inWorker(load: Load, ending: Ending) {
  const worker = new Worker(join(__dirname, 'worker.js'), { workerData: load, execArgv: [] });
  worker.on('error', (error: Error) => {
    if (error.message !== 'on purpose') throw error;
  });
  const obey = async (order: Order) => {
    worker.postMessage(order);
    return (await once(worker, 'message'))[0] as Status;
  };
  const end = async () => {
    const exited = new Promise((resolve) => worker.on('exit', resolve));
    if (ending === 'terminate') worker.once('message', () => void worker.terminate());
    worker.postMessage(ending);
    await exited;
  };
  return { obey, end };
}

/** Every thread serves beside kernels of its own, of which one must always be running. */
async function neverIdle(main: SoakThread, rounds: number, workers: Remote[]): Promise<Outcome> {
  const all = (order: Order) => Promise.all([main, ...workers].map((one) => one.obey(order)));
  // The driver waits for running kernels when it first needs some things, so all threads warm it up together.
  await all('rest');
  await all('overload');
  await all('rest');
  await all('keepBusy');
  const [readings, statuses]: Outcome = [[], []];
  while (readings.length < rounds) {
    const round = await all('serve');
    statuses.push(...round);
    readings.push(readGauges(main.ctx, total(round, 'pinnedBytes')));
  }
  statuses.push(...(await all('rest')));
  await Promise.all(workers.map(({ end }) => end()));
  return [readings, statuses];
}

/** Each round has new workers, while this thread serves. */
async function turnover(main: SoakThread, rounds: number, start: () => Remote[]): Promise<Outcome> {
  const [readings, statuses]: Outcome = [[], []];
  while (readings.length < rounds) {
    const lives = start().map(async ({ obey, end }) => {
      statuses.push(await obey('serve'));
      await end();
    });
    let ended = false;
    const all = Promise.all(lives).finally(() => (ended = true));
    while (!ended) statuses.push(await main.obey('serve'));
    await all;
    // The gauges are read straight after requests, with no lull in which memory could go back.
    const [last] = await Promise.all([main.obey('serve'), setTimeout(150)]);
    statuses.push(last);
    readings.push(readGauges(main.ctx, last.pinnedBytes));
  }
  return [readings, statuses];
}

function judge(title: string, [readings, statuses]: Outcome): void {
  console.log(
    `${title}: ${total(statuses, 'right')} answers right, ${total(statuses, 'aborted')} aborted`,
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
  const steady = await neverIdle(main, rounds, start());
  judge('Never idle', steady);
  const gaps = total(steady[1], 'gaps');
  console.log(`  A thread was left with no kernel running ${gaps} times`);
  if (gaps > 0) process.exitCode = 1;
  judge('New workers in each round', await turnover(main, rounds, start));
}

function count(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

void program
  .description(
    'Serves random requests on a device that is never idle. Exits 1 on a wrong byte, a leak or an idle moment.',
  )
  .option('--rounds <count>', 'rounds of each part', count, 9)
  .option('--workers <count>', 'workers beside the main thread', count, 3)
  .option('--requests <count>', 'requests for each thread in a round', count, 300)
  .option('--concurrency <count>', 'requests under way at once on each thread', count, 32)
  .option('--max-mib <size>', 'the largest request', count, 16)
  .option('--seed <number>', 'what the requests are drawn from', count, 1)
  .action(run)
  .parseAsync();
