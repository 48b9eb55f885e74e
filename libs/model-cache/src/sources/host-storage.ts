import { StateError } from '@warpline/cuda-core';
import type { ByteSource } from '../formats/header';
import { endOf } from '../range';
import type { Piece, Storage, TransferOptions } from './storage';

/** A round of uploads ends at either limit. Progress is reported between rounds. */
const ROUND_UPLOADS = 1024;
const ROUND_BYTES = 256 * 2 ** 20;

/** A model in host memory. The transfer engine skips its staging ring if that memory is pinned. */
export class HostStorage implements Storage, ByteSource {
  readonly path = '<memory>';
  readonly bytes: number;
  #view: Uint8Array | undefined;

  constructor(view: Uint8Array) {
    this.#view = view;
    this.bytes = view.length;
  }

  close(): void {
    this.#view = undefined;
  }

  async read(offset: number, into: Uint8Array): Promise<void> {
    into.set(this.#liveView().subarray(offset, offset + into.length));
  }

  async transfer(pieces: readonly Piece[], { onProgress, ...options }: TransferOptions) {
    const upload = async (view: Uint8Array, piece: Piece) => {
      const into = piece.memory.slice(piece.at, piece.at + piece.bytes);
      await into.upload(view.subarray(piece.offset, endOf(piece)), options);
    };
    let bytesDone = 0;
    for (let next = 0; next < pieces.length;) {
      const view = this.#liveView();
      const uploads: Promise<void>[] = [];
      const roundEnd = bytesDone + ROUND_BYTES;
      while (next < pieces.length && uploads.length < ROUND_UPLOADS && bytesDone < roundEnd) {
        bytesDone += pieces[next].bytes;
        uploads.push(upload(view, pieces[next++]));
      }
      // The memory may be reused as soon as this throws, so every upload must have gone quiet.
      for (const outcome of await Promise.allSettled(uploads)) {
        if (outcome.status === 'rejected') throw outcome.reason;
      }
      onProgress(bytesDone);
    }
    return bytesDone;
  }

  #liveView(): Uint8Array {
    if (!this.#view) throw new StateError('DISPOSED', 'The model has been disposed');
    if (this.#view.length >= this.bytes) return this.#view;
    throw new StateError('DISPOSED', "The model's host memory has been freed or transferred");
  }
}
