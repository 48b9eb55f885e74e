import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { openCuda } from '@warpline/cuda-core';
import { type Metric, Report } from '../report/report';

const RANKS = { 1: 'one rank', 2: 'two ranks in two processes' };
const METRICS = Object.fromEntries(
  Object.entries(RANKS).flatMap(([size, ranks]): [string, Metric][] => {
    const time = { unit: 'µs', better: 'lower' } as const;
    return [
      [size, { ...time, title: `An all-reduce of 1 KiB, ${ranks}`, targets: [] }],
      [`${size} mean`, { ...time, title: `The same as a mean, ${ranks}`, targets: [] }],
      [
        `${size} extra`,
        { ...time, title: `The median's cost beyond C, ${ranks}`, targets: [{ bound: 2 }] },
      ],
    ];
  }),
);
const run = promisify(execFile);

/** Usage: `node tools/bench/dist/nccl/main.js [ROUNDS [RANKS]]`. Times an all-reduce of 1 KiB beside C's. */
async function main(folder: string): Promise<void> {
  const { driver, devices } = openCuda({ backend: 'cuda' });
  const { path, version } = driver.nccl();
  const peer = join(folder, 'all-reduce');
  const link = ['-lcuda', '-Xlinker', `${path},-rpath,${dirname(path)}`];
  await run('nvcc', ['-O2', join(__dirname, '../../peers/all-reduce.c'), '-o', peer, ...link]);

  /** Runs a process for each rank, and gives rank 0's median and mean. */
  async function measure([program, ...args]: string[], size: number): Promise<number[]> {
    const idFile = join(folder, randomUUID());
    const shares = size > devices.length;
    const ranks = Array.from({ length: size }, (_, rank) => {
      // NCCL lets ranks share a GPU only if they seem to be on different hosts. They then take turns on it.
      const env = {
        ...process.env,
        ...(shares && { NCCL_HOSTID: `${rank}`, NCCL_SOCKET_IFNAME: 'lo' }),
      };
      const own = [rank % devices.length, rank, size, idFile, shares ? 3 : 21].map(String);
      return run(program, [...args, ...own], { env, timeout: 120_000 });
    });
    const [{ stdout }] = await Promise.all(ranks);
    return (/^microseconds (.*) (.*)/m.exec(stdout) ?? []).slice(1).map(Number);
  }

  console.log(`NCCL ${version} on ${devices.length} × ${devices[0].name}`);
  const report = new Report('nccl', METRICS, devices[0].name);
  for (const size of process.argv[3] ? [Number(process.argv[3])] : [1, 2]) {
    for (let round = 0; round < Number(process.argv[2] ?? 3); round++) {
      const [c, cMean] = await measure([peer], size);
      const [ours, mean] = await measure([process.execPath, join(__dirname, 'rank.js')], size);
      report.add('C', { [size]: c, [`${size} mean`]: cMean });
      report.add('Warpline', { [size]: ours, [`${size} mean`]: mean, [`${size} extra`]: ours - c });
      report.save();
    }
  }
  report.finish();
}

const folder = mkdtempSync(join(tmpdir(), 'warpline-bench-'));
void main(folder).finally(() => rmSync(folder, { recursive: true }));
