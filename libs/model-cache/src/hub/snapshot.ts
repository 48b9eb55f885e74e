import { randomUUID } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { sumOf } from '../range';
import { BlobDownload, sizeOf } from './blob';
import type { HubFile, Repository } from './repository';

/** One commit of a repository, in the cache that Hugging Face's libraries share. */
export class Snapshot {
  readonly folder: string;
  /** The files that the hub has, or where only another program has seen its listing, those that are cached. */
  readonly paths: string[];
  readonly #root: string;

  private constructor(
    readonly repository: Repository,
    readonly commit: string,
    readonly files: readonly HubFile[],
    readonly isLatest: boolean,
  ) {
    this.#root = rootOf(repository);
    this.folder = join(this.#root, 'snapshots', commit);
    this.paths = files.map(({ path }) => path);
  }

  static async latest(repository: Repository): Promise<Snapshot> {
    const { commit, files } = await repository.list();
    return new Snapshot(repository, commit, files, true);
  }

  /** The commit that was last downloaded, then earlier ones of ours. Other programs' may be of any branch. */
  static async *cached(repository: Repository): AsyncGenerator<Snapshot> {
    const last = await commitIn(rootOf(repository));
    if (last) yield await Snapshot.#cachedAt(repository, last);
    const names = await readdir(listingsOf(repository)).catch(() => []);
    const others = names
      .flatMap((name) => /^[\da-f]+(?=\.json$)/.exec(name) ?? [])
      .filter((commit) => commit !== last)
      .map((commit) => ({ commit, time: statSync(listingPath(repository, commit)).mtimeMs }))
      .sort((a, b) => b.time - a.time);
    for (const { commit } of others) yield await Snapshot.#cachedAt(repository, commit);
  }

  static async #cachedAt(repository: Repository, commit: string): Promise<Snapshot> {
    const listed = await readFile(listingPath(repository, commit), 'utf8')
      .then((text) => JSON.parse(text) as HubFile[])
      .catch(() => undefined);
    if (listed) return new Snapshot(repository, commit, listed, false);
    const folder = join(rootOf(repository), 'snapshots', commit);
    const paths = await readdir(folder, { recursive: true }).catch(() => []);
    const files = await Promise.all(
      paths.map(async (path) => ({ path, bytes: await sizeOf(join(folder, path)), hash: '' })),
    );
    return new Snapshot(
      repository,
      commit,
      files.filter(({ bytes }) => bytes >= 0),
      false,
    );
  }

  /** Downloads those of some files that it has and the cache lacks. */
  async fetch(paths: string[], onProgress?: (bytesDone: number, bytesTotal: number) => void) {
    const wanted = new Set(paths);
    const missing: HubFile[] = [];
    for (const file of this.files.filter(({ path }) => wanted.has(path))) {
      if ((await sizeOf(join(this.folder, file.path))) !== file.bytes) missing.push(file);
    }
    if (this.isLatest) await this.#keepListing(missing.length > 0);
    const bytesTotal = sumOf(missing, ({ bytes }) => bytes);
    let bytesBefore = 0;
    for (const file of missing) {
      const [blob, link] = [join(this.#root, 'blobs', file.hash), join(this.folder, file.path)];
      if (!this.isLatest && (!file.hash || (await sizeOf(blob)) !== file.bytes))
        throw this.repository.refusal(404);
      if (!file.hash) throw this.repository.refusal(403);
      const report = (bytesDone: number) => onProgress?.(bytesBefore + bytesDone, bytesTotal);
      await mkdir(dirname(blob), { recursive: true });
      await new BlobDownload(this.repository, this.commit, file, blob, report).run();
      await replace(link, (path) => symlink(relative(dirname(link), blob), path));
      report(file.bytes);
      bytesBefore += file.bytes;
    }
  }

  /** Makes it the one that is tried first offline. Call it last, so that a failure spares the one before. */
  async markLatest(): Promise<void> {
    if (!this.isLatest || (await commitIn(this.#root)) === this.commit) return;
    await replace(join(this.#root, 'refs', 'main'), (path) => writeFile(path, this.commit));
  }

  /** It tells some of the files from all, and a commit of `main` from others. A full cache may be read-only. */
  async #keepListing(isNeeded: boolean): Promise<void> {
    const listing = listingPath(this.repository, this.commit);
    if (!isNeeded && existsSync(listing)) return;
    await replace(listing, (path) => writeFile(path, JSON.stringify(this.files))).catch((error) => {
      if (isNeeded) throw error;
    });
  }
}

function rootOf({ name, settings }: Repository): string {
  return join(settings.cacheFolder, `models--${name.replace('/', '--')}`);
}

function listingsOf(repository: Repository): string {
  return join(rootOf(repository), '.warpline');
}

function listingPath(repository: Repository, commit: string): string {
  return join(listingsOf(repository), `${commit}.json`);
}

async function commitIn(root: string): Promise<string | undefined> {
  const text = await readFile(join(root, 'refs', 'main'), 'utf8').catch(() => '');
  return /^[\da-f]+$/.exec(text.trim())?.[0];
}

/** Puts a file in place in one step, since other processes may be reading or doing the same. */
async function replace(path: string, make: (temporary: string) => Promise<void>): Promise<void> {
  const temporary = join(dirname(path), `.${randomUUID()}`);
  await mkdir(dirname(path), { recursive: true });
  await make(temporary);
  await rename(temporary, path);
}
