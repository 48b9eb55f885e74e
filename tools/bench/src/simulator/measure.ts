import { openCuda, type Context } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';
import { cpuMillisecondsSince, median, rounded } from '../statistics';
import { workloadsModule } from './kernels/generated';
import { matmul, saxpy, type Workload } from './workloads';

const ROUNDS = 21;
/** How many times as long as the loop the simulator may take. */
const TARGETS = { none: 8, default: 30 };
type Checks = keyof typeof TARGETS;

/** Median CPU times, which other work on the machine disturbs less than elapsed times. */
export interface Measurement {
  workload: string;
  checks: Checks;
  loopMs: number;
  simulatorMs: number;
  /** The simulator's first launch, before V8 has optimised the kernel. */
  firstLaunchMs: number;
  ratio: number;
  target: number;
}

async function cpuMilliseconds(work: () => void | Promise<void>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  return cpuMillisecondsSince(before);
}

/** The loop sums in double precision and the kernel in single, so they agree only closely. */
async function checkResults({ name, kernelResult, loopResult }: Workload): Promise<void> {
  const actual = await kernelResult.download();
  const wrong = loopResult.findIndex((expected, i) => !(Math.abs(actual[i] / expected - 1) < 1e-5));
  if (wrong >= 0) {
    throw new Error(`${name}: element ${wrong} is ${actual[wrong]}, not ${loopResult[wrong]}`);
  }
}

async function measure(context: Context, workload: Workload, checks: Checks): Promise<Measurement> {
  const loops: number[] = [];
  const launches: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    loops.push(await cpuMilliseconds(workload.loop));
    launches.push(
      await cpuMilliseconds(() => {
        workload.launch();
        return context.stream.synchronize();
      }),
    );
  }
  await checkResults(workload);
  for (const array of [...workload.inputs, workload.kernelResult]) array.dispose();
  return {
    workload: workload.name,
    checks,
    loopMs: rounded(median(loops)),
    simulatorMs: rounded(median(launches)),
    firstLaunchMs: rounded(launches[0]),
    ratio: rounded(median(launches) / median(loops)),
    target: TARGETS[checks],
  };
}

/** Times each workload on the simulator and as a plain loop, in turns, and checks the results. */
export async function measureSimulator(): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  for (const checks of ['none', 'default'] as const) {
    const driver = simulatedDriver(checks === 'none' ? { checks: [] } : {});
    using context = openCuda({ driver }).device(0).primaryContext();
    using module = context.loadModule(workloadsModule.ptx);
    for (const prepare of [saxpy, matmul]) {
      measurements.push(await measure(context, await prepare(context, module), checks));
    }
  }
  return measurements;
}
