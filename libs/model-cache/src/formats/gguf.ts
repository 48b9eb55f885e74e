import { roundUp } from '@warpline/cuda-core';
import { badTensor, ModelFileError, quote, tooLarge, truncated } from '../errors';
import { layerOf } from '../layer-names';
import { Metadata, type MetadataEntry } from '../metadata';
import { endOf } from '../range';
import { elementsOf, sharedShape } from '../tensor';
import { GGML_TYPES } from './ggml-types';
import { GgufCursor } from './gguf-cursor';
import { readEntry } from './gguf-values';
import {
  type ByteSource,
  type Header,
  inFileOrder,
  MAX_DIMENSIONS,
  MAX_TENSORS,
  type TensorRecord,
} from './header';

const MAX_KEYS = 1_000_000;
const DEFAULT_ALIGNMENT = 32;
const LEAST_KEY_BYTES = 13;
const LEAST_TENSOR_BYTES = 24;

/** Reads the header of a file that starts with GGUF's magic. */
export async function readGguf(source: ByteSource): Promise<Header> {
  const cursor = new GgufCursor(source);
  let counts = { tensors: 0, keys: 0 };
  await cursor.repeat(1, () => (counts = readPreamble(cursor)));

  const entries: MetadataEntry[] = [];
  await cursor.repeat(counts.keys, () => entries.push(readEntry(cursor)));
  const tensors: TensorRecord[] = [];
  const records = cursor.onwards();
  await records.repeat(counts.tensors, () => tensors.push(readTensor(records)));

  const headerBytes = records.fileOffset;
  const metadata = new Metadata(entries);
  const alignment = ggufInteger(source.path, metadata, 'general.alignment') ?? DEFAULT_ALIGNMENT;
  if (!Number.isInteger(Math.log2(alignment))) {
    throw cursor.malformed(`general.alignment is ${alignment}, which is not a power of two`);
  }
  locateData(source, tensors, roundUp(headerBytes, alignment), alignment);
  return { format: 'gguf', byteOrder: cursor.littleEndian ? 'little' : 'big', metadata, tensors };
}

/** A key that the format itself depends on, which must be a count if it is there. */
export function ggufInteger(path: string, metadata: Metadata, key: string): number | undefined {
  const value = metadata.get(key);
  if (value === undefined) return undefined;
  const count = typeof value === 'bigint' ? Number(value) : value;
  if (typeof count === 'number' && Number.isSafeInteger(count) && count >= 0) return count;
  throw new ModelFileError('MALFORMED', path, `key ${quote(key)} is not a whole number`);
}

function readPreamble(cursor: GgufCursor): { tensors: number; keys: number } {
  const { path } = cursor.source;
  const versionAt = cursor.skip(8) + 4;
  // Nothing marks the byte order but the version, which is small.
  cursor.littleEndian = cursor.view.getUint16(versionAt) !== 0;
  const version = cursor.view.getUint32(versionAt, cursor.littleEndian);
  if (version !== 2 && version !== 3) {
    const problem = `GGUF version ${version} is not supported, only 2 and 3. Convert the model again with llama.cpp`;
    throw new ModelFileError('UNSUPPORTED_VERSION', path, problem, { value: version });
  }
  const tensors = cursor.count(LEAST_TENSOR_BYTES);
  const keys = cursor.count(LEAST_KEY_BYTES);
  if (tensors > MAX_TENSORS) throw tooLarge(path, 'the number of tensors', tensors, MAX_TENSORS);
  if (keys > MAX_KEYS) throw tooLarge(path, 'the number of keys', keys, MAX_KEYS);
  return { tensors, keys };
}

function readTensor(cursor: GgufCursor): TensorRecord {
  const file = cursor.source.path;
  const name = cursor.string();
  const rank = cursor.u32();
  if (rank > MAX_DIMENSIONS) {
    throw tooLarge(file, `the rank of tensor ${quote(name)}`, rank, MAX_DIMENSIONS);
  }
  const shape = new Array<number>(rank);
  for (let axis = rank - 1; axis >= 0; axis--) shape[axis] = cursor.u64();
  const typeId = cursor.u32();
  const offset = cursor.u64();
  if (!shape.every(Number.isSafeInteger)) throw badTensor(file, name, 'has an impossible shape');

  const type = GGML_TYPES.get(typeId);
  const row = shape.at(-1) ?? 1;
  if (type && row % type.blockElements !== 0) {
    const problem = `has rows of ${row}, but ${type.name} comes in blocks of ${type.blockElements}`;
    throw badTensor(file, name, problem);
  }
  return {
    name,
    dtype: type?.name ?? `UNKNOWN_${typeId}`,
    shape: sharedShape(shape),
    offset,
    bytes: type ? (elementsOf(shape) / type.blockElements) * type.blockBytes : 0,
    file,
    fileOffset: offset,
    layer: layerOf(name),
    loadable: type !== undefined,
    modelId: '',
  };
}

/** Turns offsets in the data into offsets in the file, and checks that the file holds them. */
function locateData(source: ByteSource, tensors: TensorRecord[], start: number, alignment: number) {
  // Sorting copies the list, even one that is in order, as nearly all are.
  if (tensors.some((tensor, i) => i > 0 && inFileOrder(tensors[i - 1], tensor) > 0)) {
    tensors.sort(inFileOrder);
  }
  let previous: TensorRecord | undefined;
  let needed = 0;
  for (const tensor of tensors) {
    if (tensor.offset % alignment !== 0) {
      const problem = `starts at ${tensor.offset}, which is not a multiple of ${alignment}`;
      throw badTensor(source.path, tensor.name, problem);
    }
    tensor.offset += start;
    if (tensor.loadable && tensor.bytes === 0) {
      // Writers may leave out the last padding, so an empty tensor can lie just past the end.
      needed = Math.max(needed, tensor.offset - alignment);
      tensor.offset = Math.min(tensor.offset, source.bytes);
    } else {
      // Two names for the very same bytes are tied weights. Any other overlap is damage.
      if (previous && tensor.offset < endOf(previous) && inFileOrder(previous, tensor) !== 0) {
        throw badTensor(source.path, tensor.name, `overlaps ${quote(previous.name)}`);
      }
      needed = Math.max(needed, endOf(tensor));
      previous = tensor;
    }
    tensor.fileOffset = tensor.offset;
  }
  if (needed > source.bytes) throw truncated(source, 'data', needed);

  tensors.forEach((tensor, index) => {
    if (tensor.loadable) return;
    tensor.bytes = (tensors[index + 1]?.offset ?? source.bytes) - tensor.offset;
  });
}
