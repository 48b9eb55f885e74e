import { readdir } from 'node:fs/promises';
import { sep } from 'node:path';
import { throwIfAborted } from '@warpline/cuda-core';
import { listed, ModelFileError } from '../errors';
import { readHead } from '../formats/header';
import { identify } from '../formats/identify';
import { readShardIndex } from '../formats/shard-index';
import { partName } from './part-names';
import { isIndexName, openSource, type Shard, shardsOf } from './shards';
import { unreadable } from './source-file';

/** Names that promise weights. They only choose which refusal is the most helpful. */
const WEIGHTS_NAME = /\.(?:gguf|safetensors|bin|pth?|ckpt|ggml|h5)$/i;

/** How far below a folder, and in how many folders, to look for models to suggest. */
const MAX_DEPTH = 3;
const MAX_FOLDERS = 256;

const within = (folder: string, name: string) =>
  (folder.endsWith(sep) ? folder : folder + sep) + name;

/** Hidden files are partial downloads, or the `._` shadows that macOS leaves. */
async function namesIn(folder: string): Promise<string[]> {
  return (await readdir(folder)).filter((name) => !name.startsWith('.')).sort();
}

/** The shards of the one model in a folder. */
export async function shardsIn(folder: string, signal?: AbortSignal): Promise<Shard[]> {
  const pathOf = (name: string) => within(folder, name);
  const names = await namesIn(folder).catch((error) => Promise.reject(unreadable(folder, error)));
  const openOnly = (models: string[]) => {
    if (models.length > 1) throw ambiguous(folder, `holds ${models.length} models`, models);
    return shardsOf(pathOf(models[0]), signal);
  };
  const findModels = () => namesThatPass(names, (name) => isModel(pathOf(name)), signal);

  const indexes = await namesThatPass(names.filter(isIndexName), (name) => isIndex(pathOf(name)));
  if (indexes.length > 0) {
    return openOnly(indexes).catch(async (error: ModelFileError) => {
      // An index that has none of its shards was left by another build.
      const isStale = error.code === 'MISSING_SHARD' && error.path === pathOf(indexes[0]);
      const models = isStale ? await findModels() : [];
      return models.length > 0 ? openOnly(models) : Promise.reject(error);
    });
  }
  const models = await findModels();
  if (models.length > 0) return openOnly(models);
  const below = await foldersWithModels(folder, signal);
  if (below.length > 0) throw ambiguous(folder, 'has models only in sub-folders', below);
  const foreign = names.find((name) => WEIGHTS_NAME.test(name));
  if (foreign !== undefined) return openOnly([foreign]);
  throw new ModelFileError('NOT_A_MODEL', folder, 'this folder has no GGUF or safetensors file');
}

function ambiguous(folder: string, problem: string, names: string[]): ModelFileError {
  const candidates = names.map((name) => within(folder, name));
  const advice = `${problem}: ${listed(names)}. Open one of them`;
  return new ModelFileError('AMBIGUOUS_MODEL', folder, advice, { candidates });
}

/** Goes by names alone, since the folder may be a whole home directory. */
async function foldersWithModels(top: string, signal?: AbortSignal): Promise<string[]> {
  const found: string[] = [];
  const queue = [{ path: '', depth: 0 }];
  for (const { path, depth } of queue) {
    throwIfAborted(signal);
    const entries = await readdir(within(top, path), { withFileTypes: true }).catch(() => []);
    const shown = entries.filter(({ name }) => !name.startsWith('.'));
    const isWeights = ({ name }: { name: string }) => /\.(?:gguf|safetensors)$/i.test(name);
    if (depth > 0 && shown.some(isWeights)) found.push(path);
    else if (depth < MAX_DEPTH) {
      for (const { name } of shown.filter((entry) => !entry.isFile())) {
        if (queue.length === MAX_FOLDERS) break;
        queue.push({ path: path ? within(path, name) : name, depth: depth + 1 });
      }
    }
  }
  return found.sort();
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
    const model = partName(name)?.numbered(0) ?? name;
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
