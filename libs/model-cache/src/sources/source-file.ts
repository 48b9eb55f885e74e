import { StateError } from '@warpline/cuda-core';
import { watchWrites, type WriteWatch } from '@warpline/cuda-core/linux';
import { createHash } from 'node:crypto';
import {
  type BigIntStats,
  closeSync,
  constants,
  fstatSync,
  openSync,
  read,
  readSync,
  statSync,
} from 'node:fs';
import { isAbsolute, sep } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { ModelFileError } from '../errors';
import type { ByteSource } from '../formats/header';

const readAt = promisify(read);

/** Node refuses a single read of 2^31 bytes or more. */
const MAX_READ_BYTES = 2 ** 30;

/** Linux stamps files with a clock that ticks every 1 to 10 ms. */
const CLOCK_TICK_MS = 11;

const SAMPLES = 16;
const SAMPLE_BYTES = 4096;

interface Sample {
  readonly at: number;
  readonly bytes: Uint8Array;
}

/**
 * One file of a model, as it was when first opened. It holds a descriptor only between `retain` and
 * `release`, so a model may have more shards than the process has descriptors.
 */
export class SourceFile implements ByteSource {
  readonly bytes: number;
  /** The file's identity, size and time of writing. */
  readonly version: string;
  /** Unaffected by a later `chdir`. It is not normalised, since `..` may follow a symlink. */
  readonly #absolutePath: string;
  #trustedCtime: bigint;
  #digest: string | undefined;
  #writes: WriteWatch | undefined;
  #fd = -1;
  #users = 0;
  #closed = false;

  constructor(readonly path: string) {
    this.#absolutePath = isAbsolute(path) ? path : process.cwd() + sep + path;
    const stats = statOrRefuse(path);
    if (!stats.isFile()) {
      throw new ModelFileError('NOT_A_MODEL', path, 'not a regular file');
    }
    this.bytes = Number(stats.size);
    this.version = versionOf(stats);
    this.#trustedCtime = stats.ctimeNs;
  }

  /** Waits out the clock tick of the last write, in which another write would leave no trace. */
  async settle(): Promise<void> {
    const age = Date.now() - Number(this.#trustedCtime / 1_000_000n);
    if (Math.abs(age) < CLOCK_TICK_MS) await delay(CLOCK_TICK_MS - age);
  }

  retain(): number {
    if (this.#closed) throw new StateError('DISPOSED', 'The model has been disposed');
    if (this.#users === 0) {
      try {
        // Without O_NONBLOCK, a FIFO put in the file's place would hang the thread.
        this.#fd = openSync(this.#absolutePath, constants.O_RDONLY | constants.O_NONBLOCK);
      } catch (error) {
        throw unreadable(this.path, error);
      }
    }
    this.#users++;
    return this.#fd;
  }

  release(): void {
    if (--this.#users > 0) return;
    closeSync(this.#fd);
    if (this.#closed) this.#writes?.close();
  }

  /** Notes some of its bytes, to compare if its metadata changes. */
  async sample(): Promise<void> {
    const fd = this.retain();
    const samples = this.#emptySamples();
    const outcomes = await Promise.allSettled(
      samples.map(({ at, bytes }) => readAt(fd, bytes, 0, bytes.length, at)),
    );
    this.release();
    if (outcomes.every(({ status }) => status === 'fulfilled')) this.#digest = digestOf(samples);
  }

  /** Starts to listen for writes, until it is closed. */
  watch(): void {
    const fd = this.retain();
    try {
      this.#writes = watchWrites(fd);
      // Nothing vouches for a change that came before the watch.
      if (fstatSync(fd, { bigint: true }).ctimeNs !== this.#trustedCtime) this.#digest = undefined;
    } finally {
      this.release();
    }
  }

  /** Refuses new users. Those that it has may finish. */
  close(): void {
    this.#closed = true;
    if (this.#users === 0) this.#writes?.close();
  }

  /** Throws unless the retained file still has its first content. Call it after reading. */
  assertUnchanged(): void {
    const now = fstatSync(this.#fd, { bigint: true });
    const same = versionOf(now) === this.version && !this.#writes?.written;
    if (same && (now.ctimeNs === this.#trustedCtime || this.#looksUnwritten())) {
      this.#trustedCtime = now.ctimeNs;
      return;
    }
    const actualBytes = Number(now.size);
    const how =
      actualBytes === this.bytes ? 'rewritten or touched' : `${this.bytes} bytes, now ${now.size}`;
    const problem = `the file has changed since it was opened (${how}). Open the model again`;
    const sizes = { expectedBytes: this.bytes, actualBytes };
    throw new ModelFileError('FILE_CHANGED', this.path, problem, sizes);
  }

  /**
   * A writer can put `mtime` back but not `ctime`, which `chmod`, links and renames move too. The
   * kernel tells those from writes made on this machine, and the samples catch a copy made on another.
   */
  #looksUnwritten(): boolean {
    if (!this.#writes) return false;
    const samples = this.#emptySamples();
    for (const { at, bytes } of samples) readSync(this.#fd, bytes, 0, bytes.length, at);
    return digestOf(samples) === this.#digest;
  }

  #emptySamples(): Sample[] {
    const size = Math.min(SAMPLE_BYTES, this.bytes);
    const count = Math.min(SAMPLES, Math.ceil(this.bytes / SAMPLE_BYTES));
    return Array.from({ length: count }, (_, i) => ({
      at: Math.floor(((this.bytes - size) / Math.max(1, count - 1)) * i),
      bytes: new Uint8Array(size),
    }));
  }

  async read(fileOffset: number, into: Uint8Array): Promise<void> {
    const fd = this.retain();
    try {
      let done = 0;
      while (done < into.length) {
        const chunk = into.subarray(done, done + MAX_READ_BYTES);
        const { bytesRead } = await readAt(fd, chunk, 0, chunk.length, fileOffset + done).catch(
          (error: unknown) => Promise.reject(unreadable(this.path, error)),
        );
        if (bytesRead === 0) break;
        done += bytesRead;
      }
      this.assertUnchanged();
      if (done < into.length)
        throw unreadable(this.path, new Error('it is shorter than it claims'));
    } finally {
      this.release();
    }
  }
}

function versionOf({ dev, ino, size, mtimeNs }: BigIntStats): string {
  return [dev, ino, size, mtimeNs].join(' ');
}

function digestOf(samples: Sample[]): string {
  return samples
    .reduce((hash, { bytes }) => hash.update(bytes), createHash('sha256'))
    .digest('hex');
}

/** Follows links, and names the path when it leads nowhere. */
export function statOrRefuse(path: string): BigIntStats {
  try {
    return statSync(path, { bigint: true });
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** The library's error for a failure of the file system. */
export function unreadable(path: string, cause: unknown): ModelFileError {
  const { code, message } = cause as NodeJS.ErrnoException;
  return code === 'ENOENT' || code === 'ENOTDIR'
    ? new ModelFileError('FILE_NOT_FOUND', path, 'no such file or folder', { cause })
    : new ModelFileError('FILE_UNREADABLE', path, `cannot be read: ${message}`, { cause });
}
