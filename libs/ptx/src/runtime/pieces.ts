// Checked moves of up to 16 bytes, for the instructions that the runtime carries out itself.
import { locateGeneric } from './access';
import { checkRead, checkWrite, confirmWrite } from './checks/memory-checks';
import type { AccessSite } from './site';
import type { Thread } from './thread';

/** The bytes in hand. */
export const piece = new Int32Array(4);
export const pieceBytes = new Uint8Array(piece.buffer);

/** Reads into `piece`, from byte `into` on. Gives a bit for each of the site's unwritten elements. */
export function readPiece(
  thread: Thread,
  site: AccessSite,
  low: number,
  high: number,
  displacement: number,
  into = 0,
): number {
  const offset = locateGeneric(thread, site, low, high, displacement);
  const { size, window } = site;
  if (size < 4) for (let i = 0; i < size; i++) pieceBytes[into + i] = window.u8[offset + i];
  else for (let i = 0; i < size >> 2; i++) piece[(into >> 2) + i] = window.i32[(offset >> 2) + i];
  return checkRead(thread, site, offset, site.shadow);
}

/** Writes from `piece`. */
export function writePiece(
  thread: Thread,
  site: AccessSite,
  low: number,
  high: number,
  displacement: number,
  unwritten: number,
): void {
  const offset = locateGeneric(thread, site, low, high, displacement);
  const { size, window } = site;
  const races = checkWrite(thread, site, offset, site.shadow, unwritten);
  if (size < 4) for (let i = 0; i < size; i++) window.u8[offset + i] = pieceBytes[i];
  else for (let i = 0; i < size >> 2; i++) window.i32[(offset >> 2) + i] = piece[i];
  if (races) confirmWrite(thread);
}

/** The sites of one copy instruction. The one for single bytes serves a piece that is cut short. */
export interface CopySites {
  readonly source: AccessSite;
  readonly sourceByte: AccessSite;
  readonly destination: AccessSite;
}

/** As {@link readPiece}, for the first `bytes` only. The rest of the piece is words of `fill`. */
export function readPart(
  thread: Thread,
  { source, sourceByte }: CopySites,
  low: number,
  high: number,
  displacement: number,
  bytes: number,
  fill: number,
): number {
  if (bytes >= source.size) return readPiece(thread, source, low, high, displacement);
  piece[0] = piece[1] = piece[2] = piece[3] = fill;
  for (let i = 0; i < bytes; i++) readPiece(thread, sourceByte, low, high, displacement + i, i);
  return 0;
}
