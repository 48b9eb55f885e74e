import type { Row, Run } from '../report/run';
import { median } from '../statistics';

/** One piece of work, with a median for each run that measured it. */
export interface Figure {
  title: string;
  unit: string;
  warpline: number[];
  /** A ratio is taken within a run, and is above 1 where Warpline is ahead. */
  peers: { name: string; medians: number[]; ratios: number[] }[];
}

function figureOf(rows: readonly Row[]): Figure {
  const [{ title, unit, better }] = rows;
  const names = new Set(rows.flatMap(({ peers }) => Object.keys(peers)));
  const peers = [...names].map((name) => {
    const pairs = rows
      .filter((row) => name in row.peers)
      .map((row) => [median(row.warpline), median(row.peers[name])]);
    const ratios = pairs.map(([ours, its]) => (better === 'higher' ? ours / its : its / ours));
    return { name, medians: pairs.map(([, its]) => its), ratios };
  });
  return { title, unit, warpline: rows.map((row) => median(row.warpline)), peers };
}

/** The figures of a benchmark's runs, by metric. */
export function figuresOf(runs: readonly Run[]): Map<string, Figure> {
  const rows = runs.flatMap((run) => run.rows);
  return new Map(
    rows.map(({ metric }) => [metric, figureOf(rows.filter((row) => row.metric === metric))]),
  );
}

function span(values: readonly number[], format: Intl.NumberFormatOptions): string {
  const ends = [Math.min(...values), Math.max(...values)];
  return [...new Set(ends.map((end) => end.toLocaleString('en-US', format)))].join('–');
}

/** A figure to three digits, or its range where runs differ. */
export const amount = (values: readonly number[]): string =>
  span(values, { maximumSignificantDigits: 3 });

/** A ratio, or its range where runs differ. */
export function times(ratios: readonly number[]): string {
  const decimals = Math.min(...ratios) < 0.1 ? 3 : Math.min(...ratios) < 10 ? 2 : 0;
  return `${span(ratios, { minimumFractionDigits: decimals, maximumFractionDigits: decimals })}×`;
}

/** Whether a peer was ahead, in any run, by more than runs differ on one host. */
export const peerWins = (ratios: readonly number[]): boolean => Math.min(...ratios) < 0.95;
