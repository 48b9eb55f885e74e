import type { DeviceSlice, Stream } from '@warpline/cuda-core';
import type { ByteRange } from '../range';

/** Bytes in device memory. */
export type DeviceBytes = DeviceSlice<'u8'>;

/** A range of the model, and the place in an allocation where it is to go. */
export interface Piece extends ByteRange {
  readonly memory: DeviceBytes;
  readonly at: number;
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
