import { median, rounded } from '../statistics';
import { type Metric, METRICS, type Target } from './plan';
import type { Sample } from './warpline/bench';

interface Figure {
  median: number;
  min: number;
  max: number;
  rounds: number[];
}

export interface Row extends Omit<Metric, 'targets'> {
  metric: string;
  contenders: Record<string, Figure>;
  /** `met` is null when what the target refers to was not part of the run. */
  targets: (Target & { reached: number | null; met: boolean | null })[];
}

/** Collects every round's figures, and judges their medians against the targets. */
export class Report {
  readonly #rounds: Record<string, Record<string, number[]> | undefined> = {};

  constructor(readonly metrics: Record<string, Metric> = METRICS) {}

  add(contender: string, sample: Sample): void {
    for (const [metric, value] of Object.entries(sample)) {
      ((this.#rounds[metric] ??= {})[contender] ??= []).push(value);
    }
  }

  rows(): Row[] {
    return Object.entries(this.metrics).flatMap(([metric, { targets, ...about }]) => {
      const measured = this.#rounds[metric];
      if (!measured) return [];
      const contenders = Object.fromEntries(
        Object.entries(measured).map(([name, rounds]) => [
          name,
          { median: median(rounds), min: Math.min(...rounds), max: Math.max(...rounds), rounds },
        ]),
      );
      const judged = targets.map((target) => {
        const others = target.of ? this.#rounds[target.of[0]]?.[target.of[1]] : [1];
        if (!others) return { ...target, reached: null, met: null };
        const reached = contenders['Warpline'].median / median(others);
        const met = about.better === 'lower' ? reached <= target.bound : reached >= target.bound;
        return { ...target, reached, met };
      });
      return { metric, ...about, contenders, targets: judged };
    });
  }
}

export function describe({ title, unit, contenders, targets, better }: Row): string {
  const figures = Object.entries(contenders).map(
    ([name, f]) =>
      `  ${name}: ${rounded(f.median)} ${unit} (${rounded(f.min)} to ${rounded(f.max)})`,
  );
  const verdicts = targets.map(({ bound, of, reached, met }) => {
    const goal = `${better === 'lower' ? 'at most' : 'at least'} ${rounded(bound)}${of ? ` × ${of[1]} ${of[0]}` : ''}`;
    return `  ${reached === null ? 'not judged' : `${met ? 'met' : 'MISSED'} at ${rounded(reached)}`}: ${goal}`;
  });
  return [title, ...figures, ...verdicts].join('\n');
}
