import { type FileRange, FileReadError } from '@warpline/cuda-core';
import { type ByteRange, endOf, sumOf } from '../range';
import { type SourceFile, unreadable } from './source-file';
import type { Piece, Storage, TransferOptions } from './storage';

/** Files that stay open, and so survive being renamed or deleted. Later ones are opened as needed. */
const KEPT_OPEN = 64;

/** The transfer engine takes several descriptors for each file that one call names. */
const FILES_PER_CALL = 16;

/** Files laid end to end. */
export class FileStorage implements Storage {
  readonly #files: readonly SourceFile[];
  readonly #starts = [0];
  readonly #kept: SourceFile[] = [];

  constructor(files: readonly SourceFile[]) {
    this.#files = files;
    files.forEach((file, index) => this.#starts.push(this.#starts[index] + file.bytes));
    try {
      retainAll(files.slice(0, KEPT_OPEN), this.#kept);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    for (const file of this.#files) file.close();
    for (const file of this.#kept.splice(0)) file.release();
  }

  async read(offset: number, into: Uint8Array): Promise<void> {
    const reads: (() => Promise<void>)[] = [];
    this.#split({ offset, bytes: into.length }, (file, fileOffset, from, to) =>
      reads.push(() => file.read(fileOffset, into.subarray(from, to))),
    );
    for (const read of reads) await read();
  }

  async transfer(pieces: readonly Piece[], options: TransferOptions): Promise<number> {
    const byFile = new Map<SourceFile, FileRange[]>();
    for (const piece of pieces) {
      this.#split(piece, (file, fileOffset, from, to) => {
        const into = piece.memory.slice(piece.at + from, piece.at + to);
        const read = { fd: -1, fileOffset, into };
        if (!byFile.get(file)?.push(read)) byFile.set(file, [read]);
      });
    }
    let bytesRead = 0;
    let bytesBefore = 0;
    const onProgress = (bytesDone: number) => options.onProgress(bytesBefore + bytesDone);
    for (const waiting = [...byFile]; waiting.length > 0;) {
      const group = new Map(waiting.splice(0, FILES_PER_CALL));
      bytesRead += await transferGroup(group, { ...options, onProgress });
      for (const reads of group.values()) bytesBefore += sumOf(reads, ({ into }) => into.bytes);
    }
    return bytesRead;
  }

  /** Visits the part of a range that lies in each file, with `from` and `to` counted within the range. */
  #split(
    range: ByteRange,
    visit: (file: SourceFile, fileOffset: number, from: number, to: number) => void,
  ): void {
    const starts = this.#starts;
    let index = 0;
    for (let high = this.#files.length - 1; index < high;) {
      const middle = (index + high + 1) >> 1;
      if (starts[middle] <= range.offset) index = middle;
      else high = middle - 1;
    }
    for (let from = 0; from < range.bytes; index++) {
      const to = Math.min(endOf(range), starts[index + 1]) - range.offset;
      const fileOffset = range.offset + from - starts[index];
      visit(this.#files[index], fileOffset, from, to);
      from = to;
    }
  }
}

/** Notes each file in `retained` as it goes, so that the caller can undo a partial success. */
function retainAll(files: Iterable<SourceFile>, retained: SourceFile[]): number[] {
  return Array.from(files, (file) => {
    const fd = file.retain();
    retained.push(file);
    return fd;
  });
}

async function transferGroup(group: Map<SourceFile, FileRange[]>, options: TransferOptions) {
  const files: SourceFile[] = [];
  const assertUnchanged = () => files.forEach((file) => file.assertUnchanged());
  let fds: number[] = [];
  try {
    fds = retainAll(group.keys(), files);
    assertUnchanged();
    const ranges: FileRange[] = [];
    [...group.values()].forEach((reads, index) => {
      for (const read of reads) {
        read.fd = fds[index];
        ranges.push(read);
      }
    });
    const { bytesRead } = await options.stream.context.readFile(ranges, options);
    assertUnchanged();
    return bytesRead;
  } catch (error) {
    if (!(error instanceof FileReadError)) throw error;
    assertUnchanged();
    throw unreadable((files[fds.indexOf(error.fd)] ?? files[0]).path, error);
  } finally {
    for (const file of files) file.release();
  }
}
