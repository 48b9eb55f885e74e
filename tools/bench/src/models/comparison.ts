import type { Report } from '../report/report';
import { cpuMillisecondsSince } from '../statistics';

/** Does some work, and returns a check of its result, which is not timed. */
export type Trial = () => Promise<() => void> | (() => void);

/**
 * Each round's CPU times in ms of two trials that take turns. Other work on the machine disturbs CPU
 * time less than elapsed time, and it counts the collector's threads too.
 */
export async function timeBoth(
  rounds: number,
  trials: [Trial, Trial],
  beforeEach?: () => void,
): Promise<number[][]> {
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
  return times;
}

/** Two times from one run, and the most that their ratio may be. */
interface Comparison {
  title: string;
  /** What the second trial was. */
  beside: string;
  unit: string;
  bound: number;
}

/** Adds a row to the report, from the times that `timeBoth` gave. */
export function compare(
  report: Report,
  { title, beside, unit, bound }: Comparison,
  [ours, others]: number[][],
): void {
  report.metrics[title] = {
    title,
    unit,
    better: 'lower',
    targets: [{ bound, of: [title, beside] }],
  };
  for (const time of ours) report.add('Warpline', { [title]: time });
  for (const time of others) report.add(beside, { [title]: time });
}
