import type { Run } from '../report/run';
import { amount, type Figure, figuresOf, peerWins, times } from './figure';

/** The README's rows: a benchmark, and one of its metrics. */
const HEADLINES = [
  ['llm', 'Decoding 8b-Q4_K_M'],
  ['llm', 'Decoding 8b-Q4_K_M, 32 sequences'],
  ['llm', 'A prompt of 4096 tokens, 8b-Q4_K_M'],
  ['llm', 'A prompt of 4096 tokens, 8b-BF16'],
  ['experts', 'resident'],
  ['experts', 'skewed'],
  ['arrays', 'chain'],
  ['arrays', 'sort'],
  ['gpu', 'launch'],
  ['gpu', 'firstLoad'],
];

const literal = (text: string) => text.replace(/[*|<[]/g, '\\$&');
const ratio = (ratios: number[]) => (peerWins(ratios) ? `**${times(ratios)}**` : times(ratios));

function table(heads: string[], rows: string[][]): string {
  return [heads, heads.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}

function rowOf({ title, unit, warpline, peers }: Figure): string[] {
  return [
    literal(title),
    `${amount(warpline)} ${unit}`,
    peers.map(({ name, medians }) => `${literal(name)} ${amount(medians)}`).join('<br>'),
    peers.map(({ ratios }) => ratio(ratios)).join('<br>'),
  ];
}

/** A benchmark's hardware and figures, as Markdown. */
export function benchmarkTable(runs: readonly Run[]): string {
  const machines = [...new Set(runs.map(({ machine }) => machine))].join('; and on ');
  const rows = [...figuresOf(runs).values()].map(rowOf);
  return `Measured on ${machines}.\n\n${table(['Work', 'Warpline', 'Beside', 'Ratio'], rows)}`;
}

/** The ratios of the headline rows, as Markdown. */
export function headlineTable(runs: readonly Run[]): string {
  const rows = HEADLINES.map(([name, metric]) => {
    const figure = figuresOf(runs.filter(({ benchmark }) => benchmark === name)).get(metric);
    if (!figure) throw new Error(`No run of ${name} has measured ${metric}`);
    const ratios = figure.peers.map((peer) => `${ratio(peer.ratios)} ${literal(peer.name)}`);
    return [literal(figure.title), ratios.join(', ')];
  });
  return table(['Work', "Warpline's speed"], rows);
}
