import { DTYPES } from '../dtype';
import type { Layout, Shape } from '../shape';
import type { Widths } from './passes';
import type { Program } from './program';
import { BLOCK_BITS, entryOf, HEADER, OFFSETS } from './table';

/** Axes that every operand steps through evenly, taken as one. Strides are in elements. */
interface Dimension {
  size: number;
  strides: number[];
}

export const TUNE = { each: 4, eachReduced: 4, tileBits: 4, tileEach: 2, acrossBits: 6, waves: 1 };
const WARP_BITS = 5;
const MAX_SPLITS = 65535;
/** The quick loop counts vectors in 31 bits. */
const MAX_QUICK = 2 ** 32;

const bitsFor = (count: number): number => (count > 256 ? 8 : count < 2 ? 0 : 32 - Math.clz32(count - 1));

function strideOf(shape: Shape, { strides }: Layout, fromEnd: number): number {
  const axis = shape.length - fromEnd;
  return axis < 0 || shape[axis] === 1 ? 0 : strides[axis];
}

/** The dimensions within a row and those across rows, innermost first. */
function collapse(program: Program, result: Layout): [Dimension[], Dimension[]] {
  const { shape, axes, operands, operandsPerRow, passes, reduces, squeezed } = program;
  const groups: [Dimension[], Dimension[]] = [[], []];
  for (let axis = shape.length - 1, kept = 0; axis >= 0; axis--) {
    const inner = passes === 0 || axes.includes(axis);
    if (!inner) kept++;
    if (shape[axis] === 1) continue;
    const strides: number[] = [];
    for (let i = 0; i <= operands.length; i++) {
      const [node, perRow] = i < operands.length ? [operands[i], operandsPerRow[i]] : [program.root, reduces];
      const fromEnd = perRow && squeezed ? kept : shape.length - axis;
      const layout = i < operands.length ? node : result;
      strides.push(perRow && inner ? 0 : strideOf(node.shape, layout, fromEnd));
    }
    const group = groups[inner ? 0 : 1];
    const last = group.length > 0 ? group[group.length - 1] : undefined;
    if (last?.strides.every((stride, i) => strides[i] === stride * last.size)) last.size *= shape[axis];
    else group.push({ size: shape[axis], strides });
  }
  if (groups[0].length === 0) groups[0].push({ size: 1, strides: [0, ...operands.map(() => 0)] });
  return groups;
}

/** The dimension along which the largest input lies in memory. Of equals, one that is out of order. */
function fastest({ operands }: Program, dimensions: Dimension[]): Dimension {
  let [best, most] = [dimensions[0], 0];
  operands.forEach(({ operation }, i) => {
    const spanned = dimensions.filter(({ strides }) => strides[i] !== 0);
    if (operation !== 'view' || spanned.length === 0) return;
    const size = sizeOf(spanned);
    const along = spanned.reduce((a, b) => (Math.abs(b.strides[i]) < Math.abs(a.strides[i]) ? b : a));
    if (size > most || (size === most && best === dimensions[0])) [best, most] = [along, size];
  });
  return best;
}

const sizeOf = (dimensions: Dimension[]) => dimensions.reduce((all, { size }) => all * size, 1);

/** A kernel's table, which is filled anew for each launch. */
export class Geometry {
  rows = 0;
  block = 0;
  blocks = 0;
  splits = 0;

  /** `resident` blocks fill the device. */
  constructor(
    readonly table: number[],
    readonly inverses: number[],
    readonly widths: Widths,
    readonly resident: number,
  ) {}

  /** Shares a program's work among threads, so that neighbours touch neighbouring memory. */
  arrange(program: Program, result: Layout): void {
    let [inner, outer] = collapse(program, result);
    const reducing = program.passes > 0;
    let across = false;
    if (inner.length + outer.length > 1) {
      const first = fastest(program, [...inner, ...outer]);
      const lead = (group: Dimension[]) => [first, ...group.filter((other) => other !== first)];
      // Long lines become rows, for the quick loop. Those of a transposed input become tiles, which
      // are read one way and written the other.
      if (!reducing && inner[0].size >= (first === inner[0] ? 32 : 8)) {
        [inner, outer] = [[inner[0]], inner.slice(1)];
      }
      across = outer.includes(first);
      if (across) outer = lead(outer);
      else if (reducing) inner = lead(inner);
    }
    const { table } = this;
    const { quick, general } = this.widths;
    const length = (table[HEADER.length] = inner[0].size);
    const simple = inner.length === 1 && !across && length < MAX_QUICK;
    table[HEADER.whole] = simple ? Math.floor(length / general) * (general / quick) : 0;
    inner[0].size = Math.ceil(length / general);
    const rows = sizeOf(outer);
    table[HEADER.vectors] = sizeOf(inner);
    const vectors = Math.max(sizeOf(inner), table[HEADER.whole]);

    const each = reducing ? TUNE.eachReduced : across ? TUNE.tileEach : TUNE.each;
    const few = rows * vectors < this.resident << BLOCK_BITS;
    // At least four lanes, where a row has work for them, so that whole sectors are read.
    let laneBits = bitsFor(few ? vectors : Math.max(Math.ceil(vectors / each), Math.min(vectors, 4)));
    if (across) {
      const rowBits = Math.min(bitsFor(outer[0].size), reducing ? TUNE.acrossBits : TUNE.tileBits);
      laneBits = Math.min(laneBits, BLOCK_BITS - rowBits);
    }
    this.rows = rows;
    const blockBits = Math.min(BLOCK_BITS, Math.max(WARP_BITS, laneBits + bitsFor(rows)));
    this.block = 1 << blockBits;
    this.blocks = Math.ceil(rows / (1 << (blockBits - laneBits)));
    const worthwhile = Math.ceil(vectors / ((reducing ? 8 : few ? 1 : each) << laneBits));
    const most = reducing ? Math.floor((TUNE.waves * this.resident) / this.blocks) : MAX_SPLITS;
    this.splits = Math.max(1, Math.min(worthwhile, most));

    table[HEADER.rows] = rows;
    table[HEADER.innerDimensions] = inner.length;
    table[HEADER.dimensions] = inner.length + outer.length;
    table[HEADER.laneShift] = across ? blockBits - laneBits : 0;
    table[HEADER.laneBits] = laneBits;
    table[HEADER.splits] = this.splits;
    table[HEADER.stage] = -1;
    this.#place(program, result, outer.length > 0 ? inner.concat(outer) : inner);
  }

  #place({ operands, root }: Program, result: Layout, dimensions: Dimension[]): void {
    const { table, inverses } = this;
    const count = operands.length + 1;
    for (let i = 0; i < count; i++) {
      const node = i < operands.length ? operands[i] : undefined;
      const bytes = node ? (node.storage?.memory.type.bytes ?? 1) : DTYPES[root.dtype].bytes;
      table[OFFSETS + i] = (node ?? result).offset * bytes;
      for (let at = 0; at < dimensions.length; at++) {
        table[entryOf(at, count) + 1 + i] = dimensions[at].strides[i] * bytes;
      }
    }
    for (let at = 0; at < dimensions.length; at++) {
      inverses[at] = 1 / (table[entryOf(at, count)] = dimensions[at].size);
    }
  }
}
