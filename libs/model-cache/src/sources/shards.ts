import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { basename, sep } from 'node:path';
import { throwIfAborted } from '@warpline/cuda-core';
import { ModelFileError, quote } from '../errors';
import { ggufInteger, readGguf } from '../formats/gguf';
import { type ByteSource, type Header, readHead } from '../formats/header';
import { identify, notAModel } from '../formats/identify';
import { readSafetensors } from '../formats/safetensors';
import { readShardIndex, type ShardIndex } from '../formats/shard-index';
import { sumOf } from '../range';
import { type PartName, partName, partNames } from './part-names';
import { SourceFile } from './source-file';

/** A file and what it says of itself. */
export interface Shard<Source extends ByteSource = SourceFile> {
  readonly file: Source;
  readonly header: Header;
}

const HEADERS_AT_ONCE = 8;

/** Reads the header of a GGUF or safetensors file, and refuses anything else. */
export async function readShard<Source extends ByteSource>(
  file: Source,
  head?: Buffer,
): Promise<Shard<Source>> {
  head ??= await readHead(file);
  const kind = identify(head);
  if (kind === 'gguf') return { file, header: await readGguf(file) };
  if (kind === 'safetensors') return { file, header: await readSafetensors(file, head) };
  throw notAModel(file, kind);
}

/** Notes a file's identity, for reads that are sure to notice a later change. */
export async function openSource(path: string): Promise<SourceFile> {
  const file = new SourceFile(path);
  await file.settle();
  return file;
}

/** Whether a file's name is that of a safetensors index, and not another framework's. */
export function isIndexName(name: string): boolean {
  return (
    /^[^.].*index(?:\.[^.]+)?\.json$/i.test(name) &&
    !/\.(?:bin|h5|msgpack)\.|^model_index/i.test(name)
  );
}

/** A neighbour of `path` as given. A snapshot's files are links to blobs with no useful names. */
function beside(path: string, name: string): string {
  return path.slice(0, path.lastIndexOf(sep) + 1) + name;
}

/** Every shard of the model that a file is, belongs to or lists. */
export async function shardsOf(path: string, signal?: AbortSignal): Promise<Shard[]> {
  const file = await openSource(path);
  const head = await readHead(file);
  const kind = identify(head);
  if (kind === 'json' || (kind === 'unknown' && isIndexName(basename(path)))) {
    return indexedShards(path, await readShardIndex(file), signal);
  }
  if (kind === 'gguf') return splitShards(await readShard(file, head), signal);
  // The folder is listed while the header is parsed.
  const neighbours = readdir(beside(path, '.')).catch(() => []);
  const shard = await readShard(file, head);
  const listing = await indexThatLists(path, await neighbours);
  if (listing) return indexedShards(listing.path, listing.index, signal, shard);
  const part = partName(path);
  const names = part ? safetensorsParts(part, [basename(path), ...(await neighbours)]) : [];
  return names.includes(basename(path)) ? readShards(path, names, signal, shard) : [shard];
}

/** How many parts a GGUF file says that its model has. A merged file says 0. */
export function splitCount({ file, header }: Shard<ByteSource>): number {
  if (header.format !== 'gguf') return 1;
  return ggufInteger(file.path, header.metadata, 'split.count') || 1;
}

async function splitShards(given: Shard, signal?: AbortSignal): Promise<Shard[]> {
  const count = splitCount(given);
  if (count === 1) return [given];
  const shards = await readShards(
    given.file.path,
    ggufParts(given.file.path, count),
    signal,
    given,
  );
  const tensors = sumOf(shards, ({ header }) => header.tensors.length);
  shards.forEach((shard, index) => {
    const { path } = shard.file;
    const number = ggufInteger(path, shard.header.metadata, 'split.no');
    const total = ggufInteger(path, shard.header.metadata, 'split.tensors.count') ?? tensors;
    if (number !== index || splitCount(shard) !== count) {
      const problem = `is named as part ${index + 1} of ${count}, but its header says otherwise`;
      throw new ModelFileError('MALFORMED', path, problem);
    }
    if (total !== tensors) {
      const problem = `says that the model has ${total} tensors, but its parts hold ${tensors}`;
      throw new ModelFileError('MALFORMED', path, problem);
    }
  });
  return shards;
}

/** Parts are numbered 1 to N of N, 0 to N - 1 of N, or 0 to N of N. */
function safetensorsParts(part: PartName, neighbours: string[]): string[] {
  const { total, numbered } = part;
  if (!neighbours.includes(numbered(0))) return partNames(part, 1, total);
  return partNames(
    part,
    0,
    total === 0 || neighbours.includes(numbered(total)) ? total : total - 1,
  );
}

/** The header gives the count, and so tells which way of numbering from 0 is meant. */
function ggufParts(path: string, count: number): string[] {
  const part = partName(path);
  const first = part && existsSync(beside(path, part.numbered(0))) ? 0 : 1;
  if (part && (part.total === count || part.total === first + count - 1)) {
    return partNames(part, first, first + count - 1);
  }
  const problem = `is one of ${count} parts, and the others cannot be found from its name. Give each its original name, like model-00001-of-${String(count).padStart(5, '0')}.gguf`;
  throw new ModelFileError('MISSING_SHARD', path, problem);
}

/** A broken index matters only to a file that is named as a shard. */
async function indexThatLists(shardPath: string, neighbours: string[]) {
  const name = basename(shardPath);
  for (const path of neighbours.filter(isIndexName).map((index) => beside(shardPath, index))) {
    try {
      const index = await readShardIndex(await openSource(path));
      if (index.has(name)) return { path, index };
    } catch (error) {
      if (partName(name) && (error as ModelFileError).code !== 'NOT_A_MODEL') throw error;
    }
  }
  return undefined;
}

/** Puts part 2 before part 10. `Intl.Collator` would too, but takes over 10 ms to start. */
function inNumericOrder(...names: [string, string]): number {
  const [a, b] = names.map((name) => name.replace(/\d+/g, (digits) => digits.padStart(20, '0')));
  return Number(a > b) - Number(a < b);
}

/** The index alone says which tensors the model has, and which shard's copy of each counts. */
async function indexedShards(path: string, index: ShardIndex, signal?: AbortSignal, given?: Shard) {
  const names = [...index.keys()].sort(inNumericOrder);
  if (!names.some((name) => existsSync(beside(path, name)))) {
    const problem = `none of the shards that this index lists is here, such as ${quote(names[0])}. Download them, or remove the index if it belongs to another build`;
    throw new ModelFileError('MISSING_SHARD', path, problem);
  }
  const shards = await readShards(path, names, signal, given);
  return shards.map(({ file, header }, position): Shard => {
    const unlisted = new Set(header.tensors.map(({ name }) => name));
    // Deleting also catches a name that the index lists twice.
    const tensor = index.get(names[position])?.find((name) => !unlisted.delete(name));
    if (tensor === undefined) {
      const tensors = header.tensors.filter(({ name }) => !unlisted.has(name));
      return { file, header: { ...header, tensors } };
    }
    throw header.tensors.some(({ name }) => name === tensor)
      ? new ModelFileError('DUPLICATE_TENSOR', path, `lists ${quote(tensor)} twice`, { tensor })
      : new ModelFileError(
          'MISSING_TENSOR',
          file.path,
          `lacks tensor ${quote(tensor)}, which the index puts there`,
          { tensor },
        );
  });
}

async function readShards(origin: string, names: string[], signal?: AbortSignal, given?: Shard) {
  const readOne = async (name: string): Promise<Shard> => {
    const path = beside(origin, name);
    if (path === given?.file.path) return given;
    try {
      return await readShard(await openSource(path));
    } catch (cause) {
      if ((cause as ModelFileError).code !== 'FILE_NOT_FOUND') throw cause;
      const problem = `this shard, one of ${names.length}, is missing. Download it`;
      throw new ModelFileError('MISSING_SHARD', path, problem, { cause });
    }
  };
  const shards: Shard[] = [];
  while (shards.length < names.length) {
    throwIfAborted(signal);
    const batch = names.slice(shards.length, shards.length + HEADERS_AT_ONCE);
    // Waiting for them all means that no descriptor is still open when the first failure is thrown.
    for (const outcome of await Promise.allSettled(batch.map(readOne))) {
      if (outcome.status === 'rejected') throw outcome.reason;
      shards.push(outcome.value);
    }
  }
  return shards;
}
