import type { DeviceSlice, Stream } from '@warpline/cuda-core';
import { type ByteRange, endOf } from '../range';

/** Bytes in device memory. */
export type DeviceBytes = DeviceSlice<'u8'>;

/** A range of the model, and the place in an allocation where it is to go. */
export interface Piece extends ByteRange {
  readonly memory: DeviceBytes;
  readonly at: number;
}

/** Adds a piece, as a part of the last where both the model and the memory run on. */
export function append(pieces: Piece[], piece: Piece): void {
  const last = pieces.at(-1);
  if (
    last?.memory === piece.memory &&
    endOf(last) === piece.offset &&
    last.at + last.bytes === piece.at
  ) {
    pieces[pieces.length - 1] = { ...last, bytes: last.bytes + piece.bytes };
  } else {
    pieces.push(piece);
  }
}

export interface TransferOptions {
  readonly stream: Stream;
  readonly signal: AbortSignal;
  readonly onProgress: (bytesDone: number) => void;
}

/** Where a model's bytes are. It knows nothing of formats. */
export interface Storage {
  /** Fills `into` from `offset` on. */
  read(offset: number, into: Uint8Array): Promise<void>;
  /** Moves pieces, which are in order, to a device. Resolves to the number of bytes read. */
  transfer(pieces: readonly Piece[], options: TransferOptions): Promise<number>;
  /** Lets go of the files once no read uses them. */
  close(): void;
}
