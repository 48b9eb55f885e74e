import { readdir } from 'node:fs/promises';
import { sep } from 'node:path';
import { ModelFileError, quote, throwIfAborted } from '../errors';
import { readHead } from '../formats/header';
import { identify } from '../formats/identify';
import { readShardIndex } from '../formats/shard-index';
import { isIndexName, openSource, PART_NAME } from './shards';
import { unreadable } from './source-file';

/** Names that promise weights. They only choose which refusal is the most helpful. */
const WEIGHTS_NAME = /\.(?:gguf|safetensors|bin|pth?|ckpt|ggml|h5)$/i;

const MAX_LISTED = 20;

/** The path of an index or a file that stands for the one model in a folder. */
export async function modelIn(folder: string, signal?: AbortSignal): Promise<string> {
  const pathOf = (name: string) => (folder.endsWith(sep) ? folder : folder + sep) + name;
  const listed = await readdir(folder).catch((error) => Promise.reject(unreadable(folder, error)));
  // Hidden files are partial downloads, or the `._` shadows that macOS leaves.
  const names = listed.filter((name) => !name.startsWith('.')).sort();

  const found = await namesThatPass(names.filter(isIndexName), (name) => isIndex(pathOf(name)));
  const models =
    found.length > 0 ? found : await namesThatPass(names, (name) => isModel(pathOf(name)), signal);
  if (models.length > 1) {
    const shown = models.slice(0, MAX_LISTED).map(quote).join(', ');
    const problem = `holds ${models.length} models: ${shown}${models.length > MAX_LISTED ? '…' : ''}. Open one of them`;
    throw new ModelFileError('AMBIGUOUS_MODEL', folder, problem, {
      candidates: models.map(pathOf),
    });
  }
  const chosen = models[0] ?? names.find((name) => WEIGHTS_NAME.test(name));
  if (chosen !== undefined) return pathOf(chosen);
  throw new ModelFileError('NOT_A_MODEL', folder, 'this folder has no GGUF or safetensors file');
}

/** One name for each model, counting the parts of a split as one. */
async function namesThatPass(
  names: string[],
  passes: (name: string) => Promise<boolean>,
  signal?: AbortSignal,
): Promise<string[]> {
  const byModel = new Map<string, string>();
  for (const name of names) {
    throwIfAborted(signal);
    const model = name.replace(PART_NAME, '$1$3$4$5');
    if (!byModel.has(model) && (await passes(name))) byModel.set(model, name);
  }
  return [...byModel.values()];
}

/** One with the usual name counts even when it is damaged, so that the damage is reported. */
async function isIndex(path: string): Promise<boolean> {
  if (/safetensors[^/]*$/i.test(path)) return true;
  return openSource(path)
    .then(readShardIndex)
    .then(Boolean, () => false);
}

async function isModel(path: string): Promise<boolean> {
  const kind = await openSource(path)
    .then(readHead)
    .then(identify)
    .catch(() => 'unknown');
  return kind === 'gguf' || kind === 'safetensors';
}
