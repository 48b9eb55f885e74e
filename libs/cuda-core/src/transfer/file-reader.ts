import { readSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { FileReadError } from '../base/errors';
import { viewAt } from '../native/host-memory';
import type { HostThread } from '../native/host-thread';
import { inShares, type Share } from './thread-pool';
import { tuning } from './tuning';

/** Bytes of a file, and the native address that they go to. */
export interface Read {
  fd: number;
  fileOffset: number;
  bytes: number;
  address: number;
}

/** The error for a read that the system refused with a code such as `EIO`. */
export function readFailure({ fd, fileOffset, bytes }: Read, code: string | undefined): Error {
  const message = `Reading ${bytes} bytes at offset ${fileOffset} failed: ${code}`;
  return new FileReadError('READ_FAILED', message, fd, fileOffset);
}

class ReadShare implements Read, Share {
  constructor(
    readonly fd: number,
    readonly fileOffset: number,
    readonly bytes: number,
    readonly address: number,
  ) {}

  start(thread: HostThread): void {
    thread.read(this.fd, this.fileOffset, this.bytes, this.address);
  }

  finish({ bytesRead }: HostThread): Share | undefined {
    if (bytesRead < 0) throw readFailure(this, getSystemErrorName(bytesRead));
    return this.#after(bytesRead);
  }

  runHere(): void {
    let rest: ReadShare | undefined = this.#readHere();
    while (rest) rest = rest.#readHere();
  }

  #readHere(): ReadShare | undefined {
    const { fd, fileOffset, bytes, address } = this;
    let count;
    try {
      count = readSync(fd, new Uint8Array(viewAt(address, bytes)), 0, bytes, fileOffset);
    } catch (error) {
      throw readFailure(this, (error as NodeJS.ErrnoException).code);
    }
    return this.#after(count);
  }

  /** What is left once it has given `count` bytes. Throws at the end of the file. */
  #after(count: number): ReadShare | undefined {
    const { fd, fileOffset, bytes, address } = this;
    if (count === bytes) return undefined;
    if (count > 0) return new ReadShare(fd, fileOffset + count, bytes - count, address + count);
    const message = `The file ends before offset ${fileOffset}, where ${bytes} more bytes were expected`;
    throw new FileReadError('SHORT_READ', message, fd, fileOffset);
  }
}

/** The shares that do some reads in full. */
export function sharesOf(reads: readonly Read[], shareBytes = tuning.shareBytes): Share[] {
  return reads.flatMap(({ fd, fileOffset, bytes, address }) =>
    inShares(
      bytes,
      shareBytes,
      (at, bytes) => new ReadShare(fd, fileOffset + at, bytes, address + at),
    ),
  );
}
