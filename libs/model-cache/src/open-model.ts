import { ArgumentError, checkOptions, throwIfAborted } from '@warpline/cuda-core';
import { createHash, randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { types } from 'node:util';
import type { LoadOptions } from './cache/options';
import { ModelFileError } from './errors';
import type { ByteSource } from './formats/header';
import { download } from './hub/download-model';
import { Metadata } from './metadata';
import { Model } from './model';
import { FileStorage } from './sources/file-storage';
import { shardsIn } from './sources/folder';
import { HostStorage } from './sources/host-storage';
import { openSource, readShard, type Shard, shardsOf, splitCount } from './sources/shards';
import { statOrRefuse } from './sources/source-file';

/** Options of {@link openModel}. */
export interface OpenModelOptions {
  /** Treats one file or buffer as plain bytes, with no header and no tensors. */
  readonly raw?: boolean;
  /** Stops a download, or the opening of a model that has many files. */
  readonly signal?: AbortSignal;
  /** Called as a download from the hub goes on. */
  readonly onProgress?: LoadOptions['onProgress'];
}

/**
 * Opens a model by reading its headers. It needs no GPU. The content decides the format.
 *
 * @param source - A GGUF or safetensors file, any part of a split or sharded model, an index, a
 *   folder, `hf:OWNER/REPO[:QUANT]` as for {@link downloadModel}, or a whole file's bytes in host
 *   memory, which must not change while the model is open.
 * @throws {@link ModelFileError} when the files are missing, damaged or not a model.
 * @example
 * ```ts
 * await using model = await openModel('Llama-3-8B-Q4_K_M.gguf');
 * console.log(model.metadata.string('general.architecture'), model.tensors.length);
 * ```
 */
export async function openModel(
  source: string | URL | ArrayBufferView | ArrayBufferLike,
  options: OpenModelOptions = {},
): Promise<Model> {
  checkOptions(options);
  const { raw = false, signal, onProgress } = options;
  throwIfAborted(signal);
  if (types.isAnyArrayBuffer(source)) return openBuffer(new Uint8Array(source), raw);
  if (ArrayBuffer.isView(source)) {
    return openBuffer(new Uint8Array(source.buffer, source.byteOffset, source.byteLength), raw);
  }
  const isOnHub = typeof source === 'string' && source.startsWith('hf:');
  const path = isOnHub ? (await download(source, { signal, onProgress })).weights : toPath(source);
  const shards = raw
    ? [rawShard(await openSource(path))]
    : await (statOrRefuse(path).isDirectory() ? shardsIn : shardsOf)(path, signal);
  const files = shards.map(({ file }) => file);
  for (const file of files) await file.sample();
  throwIfAborted(signal);
  const id = createHash('sha256').update(files.map(({ version }) => version).join());
  return new Model(shards, () => new FileStorage(files), id.digest('hex').slice(0, 32));
}

function toPath(source: string | URL): string {
  if (typeof source === 'string' && !/^https?:\/\//.test(source)) return source;
  if (typeof source === 'object' && source?.protocol === 'file:') return fileURLToPath(source);
  const message = `A model must be a local path, hf:OWNER/REPO, a file: URL or bytes in memory, not ${String(source)}`;
  throw new ArgumentError('INVALID_ARGUMENT', message, source);
}

async function openBuffer(view: Uint8Array, raw: boolean): Promise<Model> {
  const storage = new HostStorage(view);
  const shard = raw ? rawShard(storage) : await readShard(storage);
  const parts = splitCount(shard);
  if (parts > 1) {
    const problem = `these bytes are one of ${parts} parts. Open a split model by its path`;
    throw new ModelFileError('MISSING_SHARD', storage.path, problem);
  }
  return new Model([shard], () => storage, randomBytes(16).toString('hex'));
}

function rawShard<Source extends ByteSource>(file: Source): Shard<Source> {
  const metadata = new Metadata([]);
  return { file, header: { format: 'raw', byteOrder: 'little', metadata, tensors: [] } };
}
