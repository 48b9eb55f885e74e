import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { median, rounded } from '../statistics';
import { describeMachine, type Row, type Run } from './run';

const WARPLINE = 'Warpline';

/** A bound on Warpline's median: absolute, or as a multiple of another median in the same run. */
export interface Target {
  bound: number;
  of?: readonly [metric: string, contender: string];
}

/** Something that a benchmark measures. Its title is its row in the docs, so it must stand alone. */
export interface Metric extends Pick<Row, 'title' | 'unit' | 'better'> {
  targets: readonly Target[];
}

/**
 * Collects every round's figures, judges their medians against the targets, and saves them in
 * `$WARPLINE_RESULTS`. Each contender but `Warpline` is a peer.
 */
export class Report {
  readonly #rounds: Record<string, Record<string, number[]> | undefined> = {};
  readonly #began = Date.now();

  /** `device` is the GPU's name, if one is used. */
  constructor(
    readonly benchmark: string,
    readonly metrics: Record<string, Metric>,
    readonly device?: string,
  ) {}

  add(contender: string, sample: Record<string, number>): void {
    for (const [metric, value] of Object.entries(sample)) {
      ((this.#rounds[metric] ??= {})[contender] ??= []).push(value);
    }
  }

  /** What Warpline has been measured on. A peer that a target names in another row is a peer here too. */
  rows(): Row[] {
    return Object.entries(this.metrics).flatMap(([metric, { title, unit, better, targets }]) => {
      const { [WARPLINE]: warpline, ...peers } = this.#rounds[metric] ?? {};
      for (const [other, peer] of targets.flatMap(({ of }) => (of ? [of] : []))) {
        const rounds = this.#rounds[other]?.[peer];
        if (rounds && peer !== WARPLINE) peers[peer] ??= rounds;
      }
      return warpline ? { metric, title, unit, better, warpline, peers } : [];
    });
  }

  /** A row's targets, but for those that refer to something that was not part of the run. */
  verdicts({ metric, better, warpline }: Row): (Target & { reached: number; met: boolean })[] {
    return this.metrics[metric].targets.flatMap((target) => {
      const others = target.of ? this.#rounds[target.of[0]]?.[target.of[1]] : [1];
      if (!others) return [];
      const reached = median(warpline) / median(others);
      const met = better === 'lower' ? reached <= target.bound : reached >= target.bound;
      return { ...target, reached, met };
    });
  }

  /** Writes what there is so far, over what this report wrote before. */
  save(): void {
    const { benchmark, device } = this;
    const run: Run = { benchmark, machine: describeMachine(device), rows: this.rows() };
    const folder = process.env['WARPLINE_RESULTS'] ?? 'bench-results';
    mkdirSync(folder, { recursive: true });
    const json = JSON.stringify(run, (_, value: unknown) =>
      typeof value === 'number' ? Number(value.toPrecision(5)) : value,
    );
    writeFileSync(join(folder, `${benchmark}-${this.#began}.json`), json);
  }

  /** Saves and prints the figures. The process will exit 1 if a target is missed. */
  finish(): void {
    this.save();
    for (const row of this.rows()) {
      console.log(row.title);
      for (const [name, rounds] of Object.entries({ [WARPLINE]: row.warpline, ...row.peers })) {
        const range = `${rounded(Math.min(...rounds))} to ${rounded(Math.max(...rounds))}`;
        console.log(`  ${name}: ${rounded(median(rounds))} ${row.unit} (${range})`);
      }
      for (const { bound, of, reached, met } of this.verdicts(row)) {
        const goal = `${row.better === 'lower' ? 'at most' : 'at least'} ${rounded(bound)}`;
        const base = of ? ` × ${of[1]} ${of[0]}` : '';
        console.log(`  ${met ? 'met' : 'MISSED'} at ${rounded(reached)}: ${goal}${base}`);
        if (!met) process.exitCode = 1;
      }
    }
  }
}
