import { checkOptions, invalidArgument, throwIfAborted } from '@warpline/cuda-core';
import { join } from 'node:path';
import type { LoadOptions } from '../cache/options';
import { HubError } from '../errors';
import { readShardIndex } from '../formats/shard-index';
import { partName } from '../sources/part-names';
import { openSource } from '../sources/shards';
import {
  chooseGguf,
  chooseSafetensors,
  COMPANIONS,
  ggufPaths,
  INDEX,
  safetensorsPaths,
} from './file-choice';
import { Repository } from './repository';
import { hubSettings } from './settings';
import { Snapshot } from './snapshot';

/** Options of {@link downloadModel}. Progress counts only the files that the cache lacks. */
export interface DownloadOptions extends LoadOptions {
  /**
   * False fetches only a safetensors model's configuration and tokenizer. A GGUF model holds its
   * own, and is always fetched whole.
   */
  readonly weights?: boolean;
}

/** Where a model lies in the cache. */
interface Download {
  /** The GGUF file, or the folder of safetensors files. */
  readonly path: string;
  /** The index or file that stands for the model, whatever else that folder holds. */
  readonly weights: string;
}

const HUB_NAME = /^hf:(\w[\w.-]{0,95}\/\w[\w.-]{0,95})(?::([\w./-]+))?$/;

/**
 * Puts a model from the Hugging Face hub in the standard cache, unless it is there. Resolves to the
 * path of its GGUF file, or of the folder with its safetensors files, configuration and tokenizer.
 *
 * @param name - `hf:OWNER/REPO`, or `hf:OWNER/REPO:QUANT` for one of several GGUF models.
 * @throws {@link HubError} when the hub lacks it, refuses it, or cannot be reached.
 * @example
 * ```ts
 * const folder = await downloadModel('hf:Qwen/Qwen3-0.6B', { weights: false });
 * ```
 */
export async function downloadModel(name: string, options: DownloadOptions = {}): Promise<string> {
  return (await download(name, options)).path;
}

export async function download(name: string, options: DownloadOptions): Promise<Download> {
  checkOptions(options);
  throwIfAborted(options.signal);
  const [, repositoryName, quant] = HUB_NAME.exec(name) ?? [];
  if (!repositoryName || repositoryName.includes('--')) {
    throw invalidArgument('The name', 'hf:OWNER/REPO or hf:OWNER/REPO:QUANT', name);
  }
  const repository = new Repository(repositoryName, hubSettings(), options.signal);
  const latest = repository.settings.offline
    ? new HubError('HUB_UNREACHABLE', repositoryName, 'is not cached, and HF_HUB_OFFLINE is set')
    : await Snapshot.latest(repository).catch((error: Error) => error);
  const fromCache = async (failure: Error) => {
    throwIfAborted(options.signal);
    let ambiguity: HubError | undefined;
    for await (const cached of Snapshot.cached(repository)) {
      try {
        return await fetchModel(cached, quant, options);
      } catch (error) {
        if (!(error instanceof HubError)) throw error;
        if (error.code === 'HUB_AMBIGUOUS' && failure === latest) ambiguity ??= error;
      }
    }
    throw ambiguity ?? failure;
  };
  if (!(latest instanceof Snapshot)) return fromCache(latest);
  return fetchModel(latest, quant, options).catch((error: HubError) => {
    if (error.code === 'HUB_UNREACHABLE' || error.code === 'HUB_DENIED') return fromCache(error);
    throw error;
  });
}

async function fetchModel(
  snapshot: Snapshot,
  quant: string | undefined,
  { weights = true, onProgress }: DownloadOptions,
): Promise<Download> {
  const { paths, folder, repository } = snapshot;
  const isGguf = quant || (safetensorsPaths(paths).length === 0 && ggufPaths(paths).length > 0);
  let wanted = isGguf ? chooseGguf(repository.name, paths, quant) : COMPANIONS;
  if (!isGguf && weights) wanted = [...(await safetensorsOf(snapshot)), ...COMPANIONS];
  if (!wanted.some((path) => paths.includes(path))) {
    throw new HubError('HUB_NOT_FOUND', repository.name, 'has no configuration or tokenizer');
  }
  if (!snapshot.isLatest && !isWhole(wanted, paths)) throw repository.refusal(404);
  await snapshot.fetch(wanted, (bytesDone, bytesTotal) => onProgress?.({ bytesDone, bytesTotal }));
  await snapshot.markLatest();
  const first = join(folder, wanted[0]);
  return { path: isGguf ? first : folder, weights: first };
}

/** Another program may have fetched only some of a model's files. */
function isWhole(wanted: string[], paths: string[]): boolean {
  const weights = wanted.filter((path) => !COMPANIONS.includes(path));
  const parts = partName(wanted[0])?.total ?? 0;
  return weights.length >= parts && weights.every((path) => paths.includes(path));
}

/** Many repositories hold their weights twice, and only the index tells which files are one copy. */
async function safetensorsOf(snapshot: Snapshot): Promise<string[]> {
  const { paths, folder, repository } = snapshot;
  if (paths.includes(INDEX)) {
    await snapshot.fetch([INDEX]);
    const shards = [...(await readShardIndex(await openSource(join(folder, INDEX)))).keys()];
    if (shards.some((shard) => paths.includes(shard))) return [INDEX, ...shards];
  }
  return chooseSafetensors(repository.name, paths);
}
