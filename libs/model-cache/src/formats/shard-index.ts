import { posix, win32 } from 'node:path';
import { badTensor, ModelFileError, quote, tooLarge } from '../errors';
import { type ByteSource, readBytes } from './header';
import { textEncodingOf } from './identify';
import { decodeJson, forEachMember, parseJson } from './json-members';

/** The longest index. Real ones reach 60 MB. */
const MAX_INDEX_BYTES = 256 * 2 ** 20;
const MAX_SHARDS = 100_000;

/** The tensors that a sharded model's index puts in each file, by the file's relative path. */
export type ShardIndex = ReadonlyMap<string, readonly string[]>;

/** Reads a `*.index.json`. Only `weight_map` counts: `total_size` is often wrong. */
export async function readShardIndex(source: ByteSource): Promise<ShardIndex> {
  const { path } = source;
  if (source.bytes > MAX_INDEX_BYTES) {
    throw tooLarge(path, "the index's size", source.bytes, MAX_INDEX_BYTES);
  }
  const bytes = await readBytes(source, 0, source.bytes);
  const bySpelling = new Map<string, string[]>();
  const addTensor = (tensor: string, valueText: string): void => {
    const file = parseJson(path, valueText);
    if (typeof file !== 'string' || file === '') throw badTensor(path, tensor, 'has no file name');
    if (!bySpelling.get(file)?.push(tensor)) bySpelling.set(file, [tensor]);
    if (bySpelling.size > MAX_SHARDS)
      throw tooLarge(path, 'the count of shards', bySpelling.size, MAX_SHARDS);
  };
  forEachMember(path, decodeJson(path, bytes, textEncodingOf(bytes)), (key, valueText) => {
    if (key === 'weight_map') forEachMember(path, valueText, addTensor);
  });
  if (bySpelling.size === 0) {
    const problem =
      'this JSON has no weight_map that lists shards. Open the model file or its folder';
    throw new ModelFileError('NOT_A_MODEL', path, problem);
  }

  const index = new Map<string, string[]>();
  for (const [spelling, tensors] of bySpelling) {
    const file = confined(path, spelling);
    index.set(file, index.get(file)?.concat(tensors) ?? tensors);
  }
  return index;
}

/** An index is downloaded with the model, so it may not point outside the model's folder. */
function confined(indexPath: string, file: string): string {
  if (win32.isAbsolute(file) || file.split(/[/\\]/).includes('..') || file.includes('\0')) {
    const problem = `names ${quote(file)}, which is not a path inside the index's folder`;
    throw new ModelFileError('UNSAFE_PATH', indexPath, problem);
  }
  return posix.normalize(file);
}
