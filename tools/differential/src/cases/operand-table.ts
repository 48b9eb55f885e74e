import type { Column } from './case';
import { domainNamed } from './operand-domains';
import { Random } from './random';
import { packValues } from './value-types';

export const THREADS_PER_BLOCK = 128;
const MAX_EDGE_ROWS = 512;

export interface OperandTable {
  rows: number;
  columns: Column[];
}

const tables = new Map<string, OperandTable>();

/**
 * Every combination of the domains' leading edge values, then at least `randomRows` random rows.
 * Instructions with the same signature share a table, so their results compress well together.
 */
export function operandTable(domainNames: string[], randomRows: number): OperandTable {
  const seed = `${domainNames.join(' ')} ${randomRows}`;
  const table = tables.get(seed) ?? generate(domainNames, randomRows, new Random(seed));
  tables.set(seed, table);
  return table;
}

function generate(domainNames: string[], randomRows: number, random: Random): OperandTable {
  const domains = domainNames.map(domainNamed);
  const combinations = (depth: number) =>
    domains.reduce((product, { edges }) => product * Math.min(depth, edges.length), 1);
  let depth = MAX_EDGE_ROWS;
  while (combinations(depth) > MAX_EDGE_ROWS) depth--;
  const edgeRows = combinations(depth);
  const rows = Math.ceil((edgeRows + randomRows) / THREADS_PER_BLOCK) * THREADS_PER_BLOCK;

  let period = 1;
  const columns = domains.map(({ type, edges, draw }, index): Column => {
    const crossed = edges.slice(0, depth);
    const values = Array.from({ length: rows }, (_, row) => {
      if (row < edgeRows) return crossed[Math.floor(row / period) % crossed.length];
      const mixInEdge = domains.length > 1 && edges.length > 0 && random.bits(3) === 0n;
      return mixInEdge ? random.pick(edges) : draw(random, row);
    });
    period *= crossed.length;
    return { role: 'input', name: `a${index}`, type, data: packValues(values, type) };
  });
  return { rows, columns };
}
