import { cpuMillisecondsSince, median, rounded } from '../statistics';

/** Two times from one run, and the most that their ratio may be. */
export interface Comparison {
  benchmark: string;
  unit: string;
  measured: number;
  baseline: number;
  ratio: number;
  target: number | undefined;
}

/** Does some work, and returns a check of its result, which is not timed. */
export type Trial = () => Promise<() => void> | (() => void);

/**
 * The median CPU times in ms of two trials that take turns. Other work on the machine disturbs CPU
 * time less than elapsed time, and it counts the collector's threads too.
 */
export async function timeBoth(
  rounds: number,
  trials: [Trial, Trial],
  beforeEach?: () => void,
): Promise<number[]> {
  const times = trials.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, trial] of trials.entries()) {
      beforeEach?.();
      const before = process.cpuUsage();
      const check = await trial();
      times[index].push(cpuMillisecondsSince(before));
      check();
    }
  }
  return times.map(median);
}

export function compare(
  benchmark: string,
  unit: string,
  [measured, baseline]: number[],
  target?: number,
): Comparison {
  const ratio = rounded(measured / baseline);
  return {
    benchmark,
    unit,
    measured: rounded(measured),
    baseline: rounded(baseline),
    ratio,
    target,
  };
}
