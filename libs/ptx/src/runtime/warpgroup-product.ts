// `wgmma`. Each warp makes its own 16 rows of the result, when the instruction is issued.
import { A, B, C, type Element, type Matrix } from '../numeric/tensor-core';
import type { Collective } from './collectives';
import type { Fragment } from './fragments';
import { multiply, type Product } from './matrix-product';
import { piece, readPiece } from './pieces';
import type { AccessSite } from './site';
import { swizzled } from './swizzle';
import type { Thread } from './thread';
import { Segment } from './window';

/** The bytes in a row of each swizzle mode's pattern, by the top two bits of a descriptor. */
const ROW_BYTES = [16, 128, 64, 32];

/** The registers handed over: D's, the two descriptors' words, and then A's if it is in registers. */
export const DESCRIPTOR_WORDS = 4;

export interface WarpgroupOperand {
  readonly element: Element;
  /** Whether neighbours in shared memory run along m or n, rather than k. */
  readonly transposed: boolean;
  readonly negated: boolean;
  /** Its layout, if it is in registers. */
  readonly fragment: Fragment | undefined;
}

/** Reads `count` rows, from `firstRow` on, of the matrix whose descriptor is in two registers. */
function readDescribed(
  thread: Thread,
  site: AccessSite,
  { element, transposed }: WarpgroupOperand,
  register: number,
  firstRow: number,
  count: number,
  into: Matrix,
): void {
  const { block, warp } = thread;
  const low = warp.fragments[32 * register];
  const high = warp.fragments[32 * register + 32];
  const start = (low & 0x3fff) << 4;
  const leading = ((low >> 16) & 0x3fff) << 4;
  const stride = (high & 0x3fff) << 4;
  const rowBytes = ROW_BYTES[high >>> 30];
  const plain = rowBytes === 16;
  const { bits } = element;
  const perPiece = 128 / bits;
  const depth = 2 * perPiece;

  // A row has 32 bytes along k, so there are two pieces of 16 bytes for each.
  for (let nth = 0; nth < 2 * count; nth++) {
    const row = transposed ? (nth >> 4) * 8 : nth >> 1;
    const k = transposed ? nth & 15 : (nth & 1) * perPiece;
    const at = firstRow + row;
    let offset: number;
    if (!transposed) {
      offset = (at >> 3) * stride + (at & 7) * rowBytes + (nth & 1) * (plain ? leading : 16);
    } else if (plain) offset = (at >> 3) * stride + (k >> 3) * leading + (k & 7) * 16;
    else {
      const along = (((2 * at) / rowBytes) | 0) * leading + ((2 * at) % rowBytes);
      offset = along + (k >> 3) * stride + (k & 7) * rowBytes;
    }
    const address = swizzled(start + offset, rowBytes, (high >> 17) & 7);
    readPiece(thread, site, block.sharedBase + address, Segment.shared, 0);
    const step = transposed ? depth : 1;
    for (let word = 0, cell = row * depth + k; word < 4; word++) {
      const held = piece[word];
      for (let shift = 0; shift < 32; shift += bits, cell += step) {
        into.set(cell, element, held >> shift);
      }
    }
  }
}

/** A lane's `a` says whether the product is added to D, or replaces it. */
export function warpgroupProduct(
  site: AccessSite,
  a: WarpgroupOperand,
  b: WarpgroupOperand,
  product: Product,
): Collective {
  const { d, depth } = product;
  return ([thread]) => {
    const { fragments, index } = thread.warp;
    if (a.fragment) a.fragment.unpack(fragments, d.registers + DESCRIPTOR_WORDS, A);
    else readDescribed(thread, site, a, d.registers, 16 * (index & 3), 16, A);
    readDescribed(thread, site, b, d.registers + 2, 0, d.pitch, B);
    if (a.negated !== b.negated) for (let cell = 0; cell < 16 * depth; cell++) A.values[cell] *= -1;
    if (thread.a === 0) fragments.fill(0, 0, 32 * d.registers);
    d.unpack(fragments, 0, C);
    multiply(product, fragments);
  };
}
