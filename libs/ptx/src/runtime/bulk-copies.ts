// The copy engine's work. It is done at once, 16 bytes at a time, by the thread that asks for it.
import { decodeTensorMap, TENSOR_MAP_BYTES, type TensorMap } from '../tensor-map';
import { type CopySites, pieceBytes, readPart, readPiece, writePiece } from './pieces';
import type { AccessSite } from './site';
import { swizzled } from './swizzle';
import type { Thread } from './thread';
import { Segment } from './window';

/** A NaN in every floating-point format. */
const NAN_FILL = 0x7ff77ff7;

/** `cp.async.bulk`, between generic addresses. Gives the bytes moved. */
export function copyBulk(
  thread: Thread,
  { source, destination }: CopySites,
  toLow: number,
  toHigh: number,
  fromLow: number,
  fromHigh: number,
  size: number,
): number {
  if (size & 15) {
    const problem = `A bulk copy of ${size >>> 0} bytes is not a multiple of 16`;
    throw thread.fault(source, 'illegal-instruction', problem);
  }
  for (let done = 0; done < size >>> 0; done += 16) {
    const unwritten = readPiece(thread, source, fromLow, fromHigh, done);
    writePiece(thread, destination, toLow, toHigh, done, unwritten);
  }
  return size;
}

/** Reads the tensor map at a generic address, for a copy with so many coordinates. */
export function readTensorMap(
  thread: Thread,
  site: AccessSite,
  low: number,
  high: number,
  rank: number,
): TensorMap {
  if (low & 63) throw thread.fault(site, 'misaligned', 'A tensor map must be aligned to 64 bytes');
  const bytes = Buffer.alloc(TENSOR_MAP_BYTES);
  for (let at = 0; at < TENSOR_MAP_BYTES; at += 16) {
    readPiece(thread, site, low, high, at);
    bytes.set(pieceBytes, at);
  }
  const map = decodeTensorMap(bytes);
  if (map?.shape.length === rank) return map;
  const found = map ? `one of ${map.shape.length}` : 'other bytes';
  const problem = `Expected a tensor map of ${rank} dimensions, and found ${found}`;
  throw thread.fault(site, 'illegal-instruction', problem);
}

/** The address of a row of the box, at coordinate 0 of the innermost axis; none if it is outside. */
function rowAddress(map: TensorMap, corner: readonly number[], counts: number[], row: number) {
  let address = map.address;
  for (let axis = 1, rest = row; axis < corner.length; axis++) {
    const index = corner[axis] + (rest % counts[axis]) * map.steps[axis];
    if (index < 0 || index >= map.shape[axis]) return undefined;
    address += index * map.strides[axis];
    rest = (rest / counts[axis]) | 0;
  }
  return address;
}

/** `cp.async.bulk.tensor`, to or from shared memory at `shared`. Gives the bytes of the box. */
export function copyTensor(
  thread: Thread,
  sites: CopySites,
  loads: boolean,
  shared: number,
  map: TensorMap,
  ...corner: number[]
): number {
  const { elementBytes, swizzleBytes } = map;
  const start = corner[0] * elementBytes;
  if (shared & 127 || start & 15) {
    const problem = `A tensor copy must start at a multiple of 128 bytes in shared memory, and of 16 in a row of the tensor`;
    throw thread.fault(sites.source, 'misaligned', problem);
  }
  if (!loads && corner.some((index) => index < 0)) {
    const problem = `A tensor copy cannot store at the negative coordinates (${corner})`;
    throw thread.fault(sites.source, 'illegal-instruction', problem);
  }
  const counts = map.box.map((extent, axis) => Math.ceil(extent / map.steps[axis]));
  const rows = counts.slice(1).reduce((product, count) => product * count, 1);
  const rowBytes = map.box[0] * elementBytes;
  const pitch = Math.max(rowBytes, swizzleBytes);
  const fill = map.fillsWithNaN ? NAN_FILL : 0;
  for (let row = 0; row < rows; row++) {
    const address = rowAddress(map, corner, counts, row);
    const base = address ?? 0;
    for (let done = 0; done < rowBytes; done += 16) {
      const at = start + done;
      const inside = address === undefined || at < 0 ? 0 : map.shape[0] * elementBytes - at;
      const place = swizzled(shared + row * pitch + done, swizzleBytes);
      if (loads) {
        const unwritten = readPart(thread, sites, 0, 0, base + at, inside, fill);
        writePiece(thread, sites.destination, place, Segment.shared, 0, unwritten);
        continue;
      }
      const unwritten = readPiece(thread, sites.source, place, Segment.shared, 0);
      // As on hardware, a piece that crosses the end of a row is stored whole.
      if (inside > 0) writePiece(thread, sites.destination, 0, 0, base + at, unwritten);
    }
  }
  return rows * rowBytes;
}
