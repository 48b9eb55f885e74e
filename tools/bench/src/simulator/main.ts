// Times the simulator beside plain JavaScript loops. Usage: node tools/bench/dist/simulator/main.js
import { type Context, openCuda } from '@warpline/cuda-core';
import { type Metric, Report } from '../report/report';
import { cpuMillisecondsSince } from '../statistics';
import { workloadsModule } from './kernels/generated';
import { matmul, saxpy, type Workload } from './workloads';

/** V8's compiler threads add to the CPU time of the first fifteen or so. */
const ROUNDS = 61;
const LOOP = 'a plain loop';
/** `bound` is how many times as long as the loop the simulator may take. */
const SETTINGS = [
  { title: 'no checks', simulator: { checks: [] }, bound: 8 },
  { title: 'default checks', simulator: {}, bound: 30 },
];

/** Other work on the machine disturbs CPU time less than elapsed time. */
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

/** Times a workload on the simulator and as a plain loop, in turns, and checks the results. */
async function measure(report: Report, title: string, context: Context, workload: Workload) {
  const launch = () => {
    workload.launch();
    return context.stream.synchronize();
  };
  for (let round = 0; round < ROUNDS; round++) {
    report.add(LOOP, { [title]: await cpuMilliseconds(workload.loop) });
    report.add('Warpline', { [title]: await cpuMilliseconds(launch) });
  }
  await checkResults(workload);
  for (const array of [...workload.inputs, workload.kernelResult]) array.dispose();
}

async function main(): Promise<void> {
  const metrics: Record<string, Metric> = {};
  const report = new Report('simulator', metrics);
  for (const { title: checks, simulator, bound } of SETTINGS) {
    using context = openCuda({ simulator }).device(0).primaryContext();
    using module = context.loadModule(workloadsModule.ptx);
    for (const prepare of [saxpy, matmul]) {
      const workload = await prepare(context, module);
      const title = `${workload.name}, ${checks}`;
      const targets = [{ bound, of: [title, LOOP] as const }];
      metrics[title] = { title, unit: 'ms', better: 'lower', targets };
      await measure(report, title, context, workload);
    }
  }
  report.finish();
}

void main();
