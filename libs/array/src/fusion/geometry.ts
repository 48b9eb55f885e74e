import type { Layout, Shape } from '../shape';
import { widthsOf } from './passes';
import type { Program } from './program';
import { BLOCK, BLOCK_BITS, HEADER, Table } from './table';

/** Axes that every operand steps through evenly, taken as one. Strides are in elements. */
interface Dimension {
  size: number;
  strides: number[];
}

// These were the quickest of a sweep on the H100.
/** The vectors that a thread takes, and those that it takes of a transposed input. */
const EACH = 4;
const EACH_OF_TILE = 2;
/** How many neighbouring rows a block takes, where threads go across rows. */
const TILE_BITS = 4;
const COLUMN_BITS = 6;

const WARP_BITS = 5;
const MAX_SPLITS = 65535;
/** The quick loop counts vectors in 31 bits. */
const MAX_QUICK = 2 ** 32;

const bitsFor = (count: number): number =>
  count > 256 ? 8 : count < 2 ? 0 : 32 - Math.clz32(count - 1);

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
      const [node, perRow] =
        i < operands.length ? [operands[i], operandsPerRow[i]] : [program.root, reduces];
      const fromEnd = perRow && squeezed ? kept : shape.length - axis;
      const layout = i < operands.length ? node : result;
      strides.push(perRow && inner ? 0 : strideOf(node.shape, layout, fromEnd));
    }
    const group = groups[inner ? 0 : 1];
    const last = group.length > 0 ? group[group.length - 1] : undefined;
    if (last?.strides.every((stride, i) => strides[i] === stride * last.size))
      last.size *= shape[axis];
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
    const along = spanned.reduce((a, b) =>
      Math.abs(b.strides[i]) < Math.abs(a.strides[i]) ? b : a,
    );
    if (size > most || (size === most && best === dimensions[0])) [best, most] = [along, size];
  });
  return best;
}

const sizeOf = (dimensions: Dimension[]) => dimensions.reduce((all, { size }) => all * size, 1);

/** The dimensions of a row, the others, and whether neighbouring threads take neighbouring rows rather than lanes. */
function groupsOf(program: Program, result: Layout): [Dimension[], Dimension[], boolean] {
  let [inner, outer] = collapse(program, result);
  const first = fastest(program, [...inner, ...outer]);
  const lead = (group: Dimension[]) => [first, ...group.filter((other) => other !== first)];
  // Long lines become rows, for the quick loop. Those of a transposed input become tiles, which are
  // read one way and written the other.
  if (program.passes === 0 && inner[0].size >= (first === inner[0] ? 32 : 8)) {
    [inner, outer] = [[inner[0]], inner.slice(1)];
  }
  if (outer.includes(first)) return [inner, lead(outer), true];
  return [program.passes > 0 ? lead(inner) : inner, outer, false];
}

/**
 * Shares a program's work among threads, so that neighbours touch neighbouring memory. `units` are the
 * bytes of each operand's elements, and `resident` blocks fill the device.
 */
export function arrange(program: Program, result: Layout, units: number[], resident: number) {
  const [inner, outer, across] = groupsOf(program, result);
  const reducing = program.passes > 0;
  const { quick, general } = widthsOf(program);
  const length = inner[0].size;
  const simple = inner.length === 1 && !across && length < MAX_QUICK;
  const whole = simple ? Math.floor(length / general) * (general / quick) : 0;
  inner[0].size = Math.ceil(length / general);
  const [rows, vectors] = [sizeOf(outer), sizeOf(inner)];

  const work = Math.max(vectors, whole);
  const few = rows * work < resident * BLOCK;
  const each = few ? 1 : across && !reducing ? EACH_OF_TILE : EACH;
  // At least four lanes, where a row has work for them, so that whole sectors are read.
  const wanted = bitsFor(Math.max(Math.ceil(work / each), Math.min(work, 4)));
  const rowBits = across ? Math.min(bitsFor(outer[0].size), reducing ? COLUMN_BITS : TILE_BITS) : 0;
  const laneBits = Math.min(wanted, BLOCK_BITS - rowBits);
  const blockBits = Math.min(BLOCK_BITS, Math.max(WARP_BITS, laneBits + bitsFor(rows)));
  const blocks = Math.ceil(rows / (1 << (blockBits - laneBits)));
  const worthwhile = Math.ceil(work / ((reducing ? 8 : each) << laneBits));
  const most = reducing ? Math.floor(resident / blocks) : MAX_SPLITS;
  const splits = Math.max(1, Math.min(worthwhile, most));

  const table = new Table(units.length);
  const dimensions = [...inner, ...outer];
  const header: Record<keyof typeof HEADER, number> = {
    ...{ rows, vectors, length, whole, laneBits, splits, stage: -1 },
    innerDimensions: inner.length,
    dimensions: dimensions.length,
    laneShift: across ? blockBits - laneBits : 0,
  };
  for (const [name, index] of Object.entries(HEADER))
    table.set(index, header[name as keyof typeof HEADER]);
  dimensions.forEach(({ size, strides }, at) => {
    table.setDimension(
      at,
      size,
      strides.map((stride, i) => stride * units[i]),
    );
  });
  return { table, rows, block: 1 << blockBits, blocks, splits };
}
