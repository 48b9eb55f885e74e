import { StateError } from '@warpline/cuda-core';
import {
  type BigIntStats,
  closeSync,
  constants,
  fstatSync,
  openSync,
  read,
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

/**
 * One file of a model, as it was when first opened. It holds a descriptor only between `retain` and
 * `release`, so a model may have more shards than the process has descriptors.
 */
export class SourceFile implements ByteSource {
  readonly bytes: number;
  /** Unaffected by a later `chdir`. It is not normalised, since `..` may follow a symlink. */
  readonly #absolutePath: string;
  readonly #original: BigIntStats;
  #fd = -1;
  #users = 0;
  #closed = false;

  constructor(readonly path: string) {
    this.#absolutePath = isAbsolute(path) ? path : process.cwd() + sep + path;
    this.#original = statOrRefuse(path);
    if (!this.#original.isFile()) {
      throw new ModelFileError('NOT_A_MODEL', path, 'not a regular file');
    }
    this.bytes = Number(this.#original.size);
  }

  /** Waits out the clock tick of the last write, in which another write would leave no trace. */
  async settle(): Promise<void> {
    const age = Date.now() - Number(this.#original.ctimeMs);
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
    if (--this.#users === 0) closeSync(this.#fd);
  }

  /** Refuses new users. Those that it has may finish. */
  close(): void {
    this.#closed = true;
  }

  /** Throws unless the retained file still has its first content. Call it after reading. */
  assertUnchanged(): void {
    const was = this.#original;
    const now = fstatSync(this.#fd, { bigint: true });
    const same = isSameFile(was, now) && now.size === was.size && now.mtimeNs === was.mtimeNs;
    if (same && (now.ctimeNs === was.ctimeNs || this.#changedOnlyInName(now))) return;
    const how = now.size === was.size ? 'rewritten' : `${was.size} bytes, now ${now.size}`;
    const problem = `the file has changed since it was opened (${how}). Open the model again`;
    const sizes = { expectedBytes: this.bytes, actualBytes: Number(now.size) };
    throw new ModelFileError('FILE_CHANGED', this.path, problem, sizes);
  }

  /** A writer can put `mtime` back but not `ctime`, which harmless changes move too. */
  #changedOnlyInName(now: BigIntStats): boolean {
    const was = this.#original;
    if ((['nlink', 'mode', 'uid', 'gid'] as const).some((key) => now[key] !== was[key]))
      return true;
    const atPath = statSync(this.#absolutePath, { bigint: true, throwIfNoEntry: false });
    return !atPath || !isSameFile(atPath, now);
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

function isSameFile(a: BigIntStats, b: BigIntStats): boolean {
  return a.dev === b.dev && a.ino === b.ino;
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
