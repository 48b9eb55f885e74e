import { readSync } from 'node:fs';
import { FileReadError } from '../base/errors';
import { viewAt } from '../native/host-memory';
import type { Done } from './transfer';

/** Bytes of a file, and the native address that they go to. */
export interface Read {
  fd: number;
  fileOffset: number;
  bytes: number;
  address: number;
}

/** Reads files into native memory. */
export interface FileReader {
  /** Does reads of one file in full. `done` is called once, when no thread is writing any more. */
  read(reads: readonly Read[], done: Done): void;
}

/** What is left of a read that gave `count` bytes. Throws at the end of the file. */
export function remainderOf(done: Read, count: number): Read | undefined {
  const { fd, fileOffset, bytes, address } = done;
  if (count === bytes) return undefined;
  if (count > 0) {
    return { fd, fileOffset: fileOffset + count, bytes: bytes - count, address: address + count };
  }
  const message = `The file ends before offset ${fileOffset}, where ${bytes} more bytes were expected`;
  throw new FileReadError('SHORT_READ', message, fd, fileOffset);
}

/** The error for a read that the system refused with a code such as `EIO`. */
export function readFailure({ fd, fileOffset, bytes }: Read, code: string | undefined): Error {
  const message = `Reading ${bytes} bytes at offset ${fileOffset} failed: ${code}`;
  return new FileReadError('READ_FAILED', message, fd, fileOffset);
}

const targetOf = ({ address, bytes }: Read) => new Uint8Array(viewAt(address, bytes));

export function readFullySync(first: Read): void {
  for (let next: Read | undefined = first; next;) {
    let count;
    try {
      count = readSync(next.fd, targetOf(next), 0, next.bytes, next.fileOffset);
    } catch (error) {
      throw readFailure(next, (error as NodeJS.ErrnoException).code);
    }
    next = remainderOf(next, count);
  }
}

/** For systems without glibc's threads. */
export const blockingReader: FileReader = {
  read(reads, done) {
    reads.forEach(readFullySync);
    done();
  },
};
