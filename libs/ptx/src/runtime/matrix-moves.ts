import type { Collective } from './collectives';
import type { Fragment } from './fragments';
import { piece, readPiece, writePiece } from './pieces';
import type { AccessSite } from './site';

const original = new Int32Array(32);

/** Each register holds 8 × 8 elements of 16 bits, with row r in lanes 4r to 4r + 3. */
function transpose(fragments: Int32Array, count: number): void {
  for (let first = 0; first < 32 * count; first += 32) {
    for (let lane = 0; lane < 32; lane++) original[lane] = fragments[first + lane];
    for (let lane = 0; lane < 32; lane++) {
      const from = (lane & 3) * 8 + (lane >> 3);
      const shift = (lane & 4) << 2;
      const low = (original[from] >> shift) & 0xffff;
      fragments[first + lane] = low | ((original[from + 4] >> shift) << 16);
    }
  }
}

/** `movmatrix`. */
export const transposeMatrix: Collective = (threads) => transpose(threads[0].warp.fragments, 1);

/** `ldmatrix` or `stmatrix`, as the site says. Lane n has the address of row n in `a` and `b`. */
export function moveMatrices(site: AccessSite, count: number, transposes: boolean): Collective {
  const { writes } = site;
  return (threads, lanes) => {
    const { fragments } = threads[0].warp;
    if (writes && transposes) transpose(fragments, count);
    for (let row = 0; row < 8 * count; row++) {
      const thread = threads[row];
      if (writes) {
        for (let word = 0; word < 4; word++) piece[word] = fragments[4 * row + word];
        writePiece(thread, site, thread.a, thread.b, 0, 0);
      } else {
        readPiece(thread, site, thread.a, thread.b, 0);
        for (let word = 0; word < 4; word++) fragments[4 * row + word] = piece[word];
      }
    }
    if (!writes && transposes) transpose(fragments, count);
    threads[0].checker?.meetInWarp(threads[0].warp, lanes);
  };
}

/**
 * `wmma.load` or `wmma.store`, as the site says. The matrix's address is in `a` and `b`. Register 0
 * has its stride, and a store's values follow. A load fills `count` registers, repeating if need be.
 */
export function moveFragment(
  site: AccessSite,
  { rows, columns, perRegister, registers }: Fragment,
  byRows: boolean,
  count: number,
): Collective {
  const { size, writes } = site;
  const [major, minor] = byRows ? [rows, columns] : [columns, rows];
  return (threads, lanes) => {
    const { fragments } = threads[0].warp;
    const stride = fragments[0];
    if (threads[0].a & 15 || (stride * size) & 15) {
      const problem = 'A wmma matrix needs an address and a stride that are multiples of 16 bytes';
      throw threads[0].fault(site, 'misaligned', problem);
    }
    for (let word = 0, index = 0; word < 32 * registers; word++) {
      const thread = threads[word & 31];
      let loaded = 0;
      for (let nth = 0; nth < perRegister; nth++, index++) {
        const skip = (major[index] * stride + minor[index]) * size;
        piece[0] = writes ? fragments[32 + word] >> (8 * size * nth) : 0;
        if (writes) writePiece(thread, site, thread.a, thread.b, skip, 0);
        else readPiece(thread, site, thread.a, thread.b, skip);
        loaded |= piece[0] << (8 * size * nth);
      }
      if (!writes) fragments[word] = loaded;
    }
    for (let word = 32 * registers; word < 32 * count; word++) {
      fragments[word] = fragments[word - 32 * registers];
    }
    threads[0].checker?.meetInWarp(threads[0].warp, lanes);
  };
}
