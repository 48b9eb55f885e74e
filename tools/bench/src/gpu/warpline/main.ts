// Warpline's side of the benchmark. It answers each job named on stdin with one line of JSON.
// Usage: node --expose-gc main.js PTX MODEL SEED
import { createInterface } from 'node:readline';
import { type Bench, openBench, type Sample } from './bench';
import * as cache from './cache';
import * as copies from './copies';
import * as endurance from './endurance';
import * as launches from './launches';
import * as loads from './loads';
import { writeModel } from './random-model';

const JOBS: Record<string, (bench: Bench) => Promise<Sample>> = {
  ...{ ...launches, ...copies, ...loads, ...cache, ...endurance },
  writeModel,
  ready: () => Promise.resolve({}),
};

async function main([, modelPath, seed]: string[]): Promise<void> {
  const bench = openBench(modelPath, Number(seed));
  for await (const job of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await JOBS[job](bench)));
  }
  bench.ctx.dispose();
}

void main(process.argv.slice(2));
