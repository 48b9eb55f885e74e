import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, resolve } from 'node:path';

// The cache is only a shortcut, so no failure in here ever fails a compilation.

/** Entries are spread over 16 folders, so that a write has only one of them to trim. */
const SHARD_BYTES = 32 * 2 ** 20;
const DIGEST_CHARACTERS = 64;
const ENTRY_NAME = /^[\da-f]{64}(\.[\da-f-]{36})?$/;

/** Where entries are kept, or undefined for nowhere. */
export function cacheFolder(option: boolean | string = true): string | undefined {
  if (option !== true) return option ? resolve(option) : undefined;
  const { WARPLINE_CACHE_DIR, XDG_CACHE_HOME = '', HOME } = process.env;
  if (WARPLINE_CACHE_DIR) return resolve(WARPLINE_CACHE_DIR, 'nvrtc');
  if (isAbsolute(XDG_CACHE_HOME)) return join(XDG_CACHE_HOME, 'warpline/nvrtc');
  return HOME ? resolve(HOME, '.cache/warpline/nvrtc') : undefined;
}

function entryPath(folder: string, key: string): string {
  return join(folder, key[0], key);
}

function digest(key: string, json: string): string {
  return createHash('sha256').update(key).update(json).digest('hex');
}

/** The value kept under a key, unless it is missing or damaged. */
export async function readEntry<Value>(folder: string, key: string): Promise<Value | undefined> {
  const path = entryPath(folder, key);
  const entry = await readFile(path, 'utf8').catch(() => '');
  const json = entry.slice(DIGEST_CHARACTERS);
  if (!entry.startsWith(digest(key, json))) return undefined;
  const now = Date.now() / 1000;
  await utimes(path, now, now).catch(() => undefined);
  return JSON.parse(json) as Value;
}

/** Removes the entries that were used longest ago, and leaves any other file alone. */
async function trim(shard: string, limit: number): Promise<void> {
  const names = (await readdir(shard)).filter((name) => ENTRY_NAME.test(name));
  const entries = await Promise.all(
    names.map(async (name) => ({ path: join(shard, name), stats: await stat(join(shard, name)) })),
  );
  let bytes = 0;
  for (const { path, stats } of entries.sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)) {
    bytes += stats.size;
    if (bytes > limit) await rm(path, { force: true });
  }
}

/** Keeps a value. Other processes see the whole entry or none of it. */
export async function writeEntry(
  folder: string,
  key: string,
  value: unknown,
  shardBytes = SHARD_BYTES,
): Promise<void> {
  const json = JSON.stringify(value);
  if (json.length > shardBytes) return;
  const path = entryPath(folder, key);
  const draft = `${path}.${randomUUID()}`;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(draft, digest(key, json) + json);
    await rename(draft, path);
    await trim(dirname(path), shardBytes);
  } catch {
    await rm(draft, { force: true }).catch(() => undefined);
  }
}
