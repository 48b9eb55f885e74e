import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openCuda } from '@warpline/cuda-core';
import { Option, program } from 'commander';
import { Report } from '../report/report';
import { Contender } from './contender';
import { benchModule } from './kernels/generated';
import { type Group, GROUPS, METRICS, type Turn } from './plan';

const PEERS = join(__dirname, '../../peers');

interface Options {
  only: string[];
  rounds: number;
  scratch: string;
}

async function measure(report: Report, groups: Group[], rounds: number, folder: string) {
  const seed = randomInt(2 ** 31);
  console.error('seed', seed);
  const inputs = [join(folder, 'bench.ptx'), join(folder, 'model.safetensors'), `${seed}`];
  const baseline = join(folder, 'baseline');
  writeFileSync(inputs[0], benchModule.ptx);
  execFileSync('nvcc', ['-O2', join(PEERS, 'baseline.c'), '-lcuda', '-o', baseline]);
  const node = [process.execPath, '--expose-gc', join(__dirname, 'warpline/main.js'), ...inputs];
  await using warpline = new Contender(node);
  await using c = new Contender([baseline, ...inputs]);
  await using python = new Contender(['python3', join(PEERS, 'peers.py'), ...inputs]);
  const running = { warpline, c, python };
  await Promise.all(Object.values(running).map((contender) => contender.run('ready')));
  if (groups.some((group) => group.needsModel)) await warpline.run('writeModel');

  const take = async ([name, job]: Turn) => {
    if (name !== 'fresh') return running[name].run(job);
    await using fresh = new Contender(node);
    return await fresh.run(job);
  };
  for (const { turns, maxRounds = rounds } of groups) {
    for (let round = 0; round < Math.min(rounds, maxRounds); round++) {
      for (const turn of turns) {
        const sample = await take(turn);
        if (turn[2] === undefined) continue;
        report.add(turn[2], sample);
        console.error(turn[2], JSON.stringify(sample));
      }
      report.save();
    }
  }
}

async function run({ only, rounds, scratch }: Options): Promise<void> {
  if (!Number.isInteger(rounds) || rounds < 1) program.error('--rounds takes a positive integer');
  const cuda = openCuda();
  if (cuda.backend !== 'cuda') program.error('This benchmark is for real GPUs');
  const report = new Report('gpu', METRICS, cuda.device(0).name);
  const folder = mkdtempSync(join(scratch, 'warpline-bench-'));
  const groups = only.map((name) => GROUPS[name]);
  await measure(report, groups, rounds, folder).finally(() => rmSync(folder, { recursive: true }));
  report.finish();
}

const names = Object.keys(GROUPS);
void program
  .description(
    'Runs Warpline, a C baseline and the Python peers in turns. Exits 1 if a target is missed.',
  )
  .addOption(new Option('--only <groups...>', 'what to measure').choices(names).default(names))
  .option('--rounds <count>', 'rounds of each group', Number, 7)
  .option('--scratch <folder>', 'a disk with room for the 7 GB model', tmpdir())
  .action(run)
  .parseAsync();
