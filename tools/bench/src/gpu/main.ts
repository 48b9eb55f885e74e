import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { openCuda } from '@warpline/cuda-core';
import { Option, program } from 'commander';
import { Contender } from './contender';
import { benchModule } from './kernels/generated';
import { type Group, GROUPS, type Turn } from './plan';
import { describe, Report } from './report';

const PEERS = join(__dirname, '../../peers');

interface Options {
  only: string[];
  rounds: number;
  output: string;
  scratch: string;
}

async function measure(groups: Group[], rounds: number, folder: string, seed: number) {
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
  const report = new Report();
  for (const { turns, maxRounds = rounds } of groups) {
    for (let round = 0; round < Math.min(rounds, maxRounds); round++) {
      for (const turn of turns) {
        const sample = await take(turn);
        if (turn[2] === undefined) continue;
        report.add(turn[2], sample);
        console.error(turn[2], JSON.stringify(sample));
      }
    }
  }
  return report.rows();
}

async function run({ only, rounds, output, scratch }: Options): Promise<void> {
  if (!Number.isInteger(rounds) || rounds < 1) program.error('--rounds takes a positive integer');
  const cuda = openCuda();
  if (cuda.backend !== 'cuda') program.error('This benchmark is for real GPUs');
  const seed = randomInt(2 ** 31);
  const folder = mkdtempSync(join(scratch, 'warpline-bench-'));
  const groups = only.map((name) => GROUPS[name]);
  const rows = await measure(groups, rounds, folder, seed).finally(() =>
    rmSync(folder, { recursive: true }),
  );
  console.log(rows.map(describe).join('\n'));

  const { backend, driverVersion } = cuda;
  const host = { cpu: cpus()[0].model, cores: cpus().length, node: process.version };
  const report = { backend, device: cuda.device(0).name, driverVersion, ...host, seed, rows };
  const json = join(output, 'benchmark.json');
  mkdirSync(output, { recursive: true });
  writeFileSync(json, `${JSON.stringify(report, null, 2)}\n`);
  if (rows.some(({ contenders }) => Object.keys(contenders).length > 1)) {
    execFileSync('python3', [join(PEERS, 'chart.py'), json, join(output, 'benchmark.svg')]);
  }
  if (rows.some(({ targets }) => targets.some(({ met }) => met === false))) process.exitCode = 1;
}

const names = Object.keys(GROUPS);
void program
  .description(
    'Runs Warpline, a C baseline and the Python peers in turns. Exits 1 if a target is missed.',
  )
  .addOption(new Option('--only <groups...>', 'what to measure').choices(names).default(names))
  .option('--rounds <count>', 'rounds of each group', Number, 7)
  .option('--output <folder>', 'where to write benchmark.json and benchmark.svg', '.')
  .option('--scratch <folder>', 'a disk with room for the 7 GB model', tmpdir())
  .action(run)
  .parseAsync();
