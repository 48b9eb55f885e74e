import { type FileRange, FileReadError, firstWhere } from '@warpline/cuda-core';
import { sumOf } from '../range';
import { type SourceFile, unreadable } from './source-file';
import type { DeviceBytes, Piece, Storage, TransferOptions } from './storage';

/** Files that stay open, and so survive being renamed or deleted. Later ones are opened as needed. */
const KEPT_OPEN = 64;

/** The transfer engine takes several descriptors for each file that one call names. */
const FILES_PER_CALL = 16;

interface PlacedFile {
  readonly file: SourceFile;
  readonly start: number;
  readonly stop: number;
}

interface FileReads extends PlacedFile {
  readonly ranges: FileRead[];
  bytes: number;
}

/** In a literal, the first offset past 2^31 would make V8 rebuild every earlier read. */
class FileRead implements FileRange {
  fd = -1;

  constructor(
    readonly fileOffset: number,
    readonly into: DeviceBytes,
  ) {}
}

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
      for (const file of files) file.watch();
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
    const end = offset + into.length;
    for (let at = offset; at < end;) {
      const { file, start, stop } = this.#fileAt(at);
      await file.read(at - start, into.subarray(at - offset, Math.min(stop, end) - offset));
      at = stop;
    }
  }

  async transfer(pieces: readonly Piece[], options: TransferOptions): Promise<number> {
    const waiting = this.#readsByFile(pieces);
    let bytesRead = 0;
    let bytesBefore = 0;
    const onProgress = (bytesDone: number) => options.onProgress(bytesBefore + bytesDone);
    while (waiting.length > 0) {
      const group = waiting.splice(0, FILES_PER_CALL);
      bytesRead += await transferGroup(group, { ...options, onProgress });
      bytesBefore += sumOf(group, ({ bytes }) => bytes);
    }
    return bytesRead;
  }

  /** Cuts pieces where files end. Hot path. */
  #readsByFile(pieces: readonly Piece[]): FileReads[] {
    const byFile: FileReads[] = [];
    let current: FileReads | undefined;
    pieces.forEach(({ offset, bytes, memory, at }) => {
      for (let from = 0; from < bytes;) {
        if (!current || offset + from >= current.stop || offset + from < current.start) {
          byFile.push((current = { ...this.#fileAt(offset + from), ranges: [], bytes: 0 }));
        }
        const to = Math.min(bytes, current.stop - offset);
        const into = memory.slice(at + from, at + to);
        current.ranges.push(new FileRead(offset + from - current.start, into));
        current.bytes += to - from;
        from = to;
      }
    });
    return byFile;
  }

  #fileAt(offset: number): PlacedFile {
    const starts = this.#starts;
    const next = firstWhere(starts, (start) => start > offset);
    const index = Math.min(next, this.#files.length) - 1;
    return { file: this.#files[index], start: starts[index], stop: starts[index + 1] };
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

async function transferGroup(group: readonly FileReads[], options: TransferOptions) {
  const files: SourceFile[] = [];
  const assertUnchanged = () => files.forEach((file) => file.assertUnchanged());
  let fds: number[] = [];
  try {
    fds = retainAll(
      group.map(({ file }) => file),
      files,
    );
    assertUnchanged();
    group.forEach(({ ranges }, index) => ranges.forEach((range) => (range.fd = fds[index])));
    const ranges = ([] as FileRange[]).concat(...group.map(({ ranges }) => ranges));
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
