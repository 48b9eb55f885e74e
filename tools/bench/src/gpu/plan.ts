import type { Metric, Target } from '../report/report';

/** `fresh` is Warpline in a new process for each job. */
export type Program = 'warpline' | 'fresh' | 'c' | 'python';

/** One turn in a round. A turn with no contender only prepares for the next. */
export type Turn = readonly [program: Program, job: string, contender?: string];

export interface Group {
  turns: readonly Turn[];
  needsModel?: boolean;
  /** Slow groups take fewer rounds than were asked for. */
  maxRounds?: number;
}

const besideC = (job: string): Turn[] => [
  ['c', job, 'C'],
  ['warpline', job, 'Warpline'],
];

/** What is measured. The contenders of a group take turns, round after round. */
export const GROUPS: Record<string, Group> = {
  launches: {
    turns: [
      ...besideC('launch'),
      ['python', 'launch_cuda_core', 'cuda.core'],
      ['python', 'launch_cupy', 'CuPy'],
      ['warpline', 'allocAndLaunch', 'Warpline'],
      ...besideC('launchAndWait'),
      ...besideC('graph'),
    ],
  },
  copies: { turns: [...besideC('pinned'), ...besideC('array')] },
  loads: {
    needsModel: true,
    turns: [
      ['c', 'cache', 'C reading, with no GPU'],
      ['c', 'load', 'C'],
      ['python', 'load_safetensors', 'safetensors'],
      ['fresh', 'firstLoad', 'Warpline'],
      ['warpline', 'laterLoad', 'Warpline'],
      ['warpline', 'scattered', 'Warpline'],
      ['warpline', 'streaming', 'Warpline'],
    ],
  },
  cache: {
    needsModel: true,
    maxRounds: 3,
    turns: [
      ['c', 'link', 'C'],
      ['warpline', 'hostTier', 'Warpline'],
      ['warpline', 'offer'],
      ['fresh', 'attach', 'Warpline'],
      ['warpline', 'leases', 'Warpline'],
      ['fresh', 'firstUpload', 'Warpline'],
    ],
  },
  disk: {
    needsModel: true,
    maxRounds: 3,
    turns: [
      ['c', 'evict'],
      ['c', 'uncached', 'The disk'],
      ['c', 'evict'],
      ['fresh', 'uncached', 'Warpline'],
    ],
  },
  waiting: { turns: [['fresh', 'responsiveness', 'Warpline']] },
  churn: { maxRounds: 1, turns: [['fresh', 'churn', 'Warpline']] },
};

const times = (bound: number, metric: string, contender: string): Target => ({
  bound,
  of: [metric, contender],
});
const cost = (title: string, unit: string, ...targets: Target[]): Metric => {
  return { title, unit, better: 'lower', targets };
};
const speed = (title: string, ...targets: Target[]): Metric => {
  return { title, unit: 'GB/s', better: 'higher', targets };
};

export const METRICS: Record<string, Metric> = {
  launch: cost(
    'Launch a 4-argument kernel',
    'µs',
    times(1.15, 'launch', 'C'),
    times(1, 'launch', 'cuda.core'),
    times(1, 'launch', 'CuPy'),
  ),
  allocAndLaunch: cost('Allocate, launch and dispose', 'µs', times(1.3, 'launch', 'Warpline')),
  launchAndWait: cost('Launch and await', 'µs', times(1.5, 'launchAndWait', 'C')),
  graph: cost('Replay a 500-kernel graph', 'µs', times(1.05, 'graph', 'C')),
  pinnedUpload: speed('Pinned upload', times(0.97, 'pinnedUpload', 'C')),
  pinnedDownload: speed('Pinned download', times(0.97, 'pinnedDownload', 'C')),
  arrayUpload: speed('Upload a 1 GiB ordinary array', times(2.5, 'arrayUpload', 'C')),
  arrayDownload: speed('Download into a 1 GiB ordinary array', times(2.5, 'arrayDownload', 'C')),
  firstLoad: speed(
    'Load 7 GB from the page cache, first in a process',
    times(0.8, 'laterLoad', 'C'),
  ),
  laterLoad: speed('Load 7 GB from the page cache, later', times(0.95, 'laterLoad', 'C')),
  scattered: speed('20,000 scattered 256 KiB ranges', times(0.5, 'laterLoad', 'Warpline')),
  streaming: speed('Layer by layer through 2 GB', times(0.5, 'laterLoad', 'Warpline')),
  hostTier: speed('7 GB from the host tier', times(0.95, 'linkUpload', 'C')),
  attach: cost('Attach to 7 GB from another process', 'ms', { bound: 20 }),
  tryAcquire: cost('Lease 8 resident ranges, and dispose the lease', 'µs', { bound: 5 }),
  missAmongFew: cost('A miss that evicts 64 of 2,000 ranges', 'ms'),
  missAmongMany: cost(
    'A miss that evicts 64 of 200,000 ranges',
    'ms',
    times(3, 'missAmongFew', 'Warpline'),
  ),
  laterUpload: speed('Later uploads of a 1 GiB array in a new process'),
  firstUpload: speed(
    'The first upload of a 1 GiB array in a new process',
    times(0.6, 'laterUpload', 'Warpline'),
  ),
  uncached: speed('7 GB model, not cached', times(0.9, 'uncached', 'The disk')),
  hostMemory: cost('Peak host memory of a load', 'MB', { bound: 400 }),
  statDelay: cost('Slowest fs.stat behind a 300 ms kernel', 'ms', { bound: 10 }),
  timerDelay: cost('Latest timer behind that kernel', 'ms', { bound: 10 }),
  waitingCpu: cost('CPU while waiting for that kernel', '% of a core', { bound: 15 }),
  deviceGrowth: cost('Device memory gained in 100,000 rounds', 'MB', { bound: 0 }),
  hostGrowth: cost('Host memory gained in 100,000 rounds', 'MB', { bound: 10 }),
};
