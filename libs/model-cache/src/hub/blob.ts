import { createHash, type Hash } from 'node:crypto';
import { statSync } from 'node:fs';
import { type FileHandle, open, rename, rm, stat } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { throwIfAborted } from '@warpline/cuda-core';
import { HubError, quote } from '../errors';
import type { HubFile, Repository } from './repository';

/** Tries in a row that may bring no new byte. */
const MAX_FRUITLESS_TRIES = 3;
const RETRY_MS = 200;
const HASHED_AT_ONCE = 2 ** 20;

/** The size of a file, or -1 if there is none. */
export function sizeOf(path: string): Promise<number> {
  return stat(path).then(
    ({ size }) => size,
    () => -1,
  );
}

/** One file on its way into the cache. It gets its real name only once its hash is right. */
export class BlobDownload {
  readonly #partial: string;

  constructor(
    readonly repository: Repository,
    readonly commit: string,
    readonly file: HubFile,
    readonly path: string,
    readonly onProgress: (bytesDone: number) => void,
  ) {
    this.#partial = `${path}.warpline.incomplete`;
  }

  /** Downloads it, or waits for the process that is already doing so. */
  async run(): Promise<void> {
    while (!this.#isWhole) {
      throwIfAborted(this.repository.signal);
      const unlock = await this.#tryLock();
      if (unlock) return this.#download().finally(() => unlock().catch(() => undefined));
      this.onProgress(Math.max(0, await sizeOf(this.#partial)));
      await delay(RETRY_MS);
    }
  }

  get #isWhole(): boolean {
    return statSync(this.path, { throwIfNoEntry: false })?.size === this.file.bytes;
  }

  /** The lock of a process that is killed or stopped lapses in 10 s. Two then write the same bytes. */
  async #tryLock(): Promise<(() => Promise<void>) | undefined> {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- Only downloads need it.
    const { lock } = require('proper-lockfile') as typeof import('proper-lockfile');
    try {
      return await lock(this.#partial, { realpath: false, onCompromised: () => undefined });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ELOCKED') return undefined;
      throw error;
    }
  }

  async #download(): Promise<void> {
    if (this.#isWhole) return;
    const kept = await sizeOf(this.#partial);
    const handle = await open(this.#partial, kept > 0 ? 'r+' : 'w+');
    try {
      if (await this.#fill(handle).finally(() => handle.close()))
        return await rename(this.#partial, this.path);
    } catch (error) {
      if (!this.#isWhole) throw error;
    }
    if (this.#isWhole) return;
    await rm(this.#partial, { force: true });
    // The fault may lie in what an earlier download left.
    if (kept > 0) return this.#download();
    const problem = `${quote(this.file.path)} arrived with the wrong size or hash, and was discarded`;
    throw new HubError('DOWNLOAD_CORRUPT', this.repository.name, problem);
  }

  /** Appends what is missing, and says whether the whole is right. */
  async #fill(handle: FileHandle): Promise<boolean> {
    const { repository, commit, file } = this;
    const hash =
      file.hash.length === 64
        ? createHash('sha256')
        : createHash('sha1').update(`blob ${file.bytes}\0`);
    let done = await this.#hashKept(handle, hash);
    for (let fruitless = 1; done < file.bytes; fruitless++) {
      try {
        for await (const chunk of repository.read(commit, file, done)) {
          // Once another process has finished it, a write would fail the models that have it open.
          if (this.#isWhole || done + chunk.length > file.bytes) return false;
          const { bytesWritten } = await handle.write(chunk, 0, chunk.length, done);
          hash.update(chunk.subarray(0, bytesWritten));
          this.onProgress((done += bytesWritten));
          fruitless = 0;
          if (bytesWritten < chunk.length) break;
        }
        if (fruitless === MAX_FRUITLESS_TRIES) return false;
      } catch (error) {
        const mayPass = (error as HubError).code === 'HUB_UNREACHABLE';
        if (!mayPass || fruitless === MAX_FRUITLESS_TRIES) throw error;
        await delay(RETRY_MS * fruitless);
      }
    }
    await handle.sync();
    return hash.digest('hex') === file.hash;
  }

  async #hashKept(handle: FileHandle, hash: Hash): Promise<number> {
    const buffer = Buffer.allocUnsafe(HASHED_AT_ONCE);
    for (let done = 0; ;) {
      throwIfAborted(this.repository.signal);
      const { bytesRead } = await handle.read(buffer, 0, buffer.length, done);
      if (bytesRead === 0) return done;
      hash.update(buffer.subarray(0, bytesRead));
      done += bytesRead;
    }
  }
}
