import { badTensor, ModelFileError, quote, tooLarge, truncated } from '../errors';
import { layerOf } from '../layer-names';
import { Metadata, type MetadataEntry } from '../metadata';
import { endOf } from '../range';
import { elementsOf, sharedShape } from '../tensor';
import {
  type ByteSource,
  type Header,
  inFileOrder,
  MAX_DIMENSIONS,
  readBytes,
  type TensorRecord,
} from './header';
import { decodeJson, forEachMember, parseJson } from './json-members';

/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;
const MAX_METADATA_KEYS = 100_000;
const LENGTH_BYTES = 8;

const DTYPE_BITS: ReadonlyMap<string, number> = new Map(
  Object.entries({
    4: ['F4'],
    6: ['F6_E2M3', 'F6_E3M2'],
    8: ['BOOL', 'U8', 'I8', 'F8_E5M2', 'F8_E4M3', 'F8_E8M0', 'F8_E4M3FNUZ', 'F8_E5M2FNUZ'],
    16: ['I16', 'U16', 'F16', 'BF16'],
    32: ['I32', 'U32', 'F32'],
    64: ['I64', 'U64', 'F64', 'C64'],
  }).flatMap(([bits, dtypes]) => dtypes.map((dtype) => [dtype, Number(bits)] as const)),
);

/** Reads the header of a safetensors file that starts with `head`. */
export async function readSafetensors(source: ByteSource, head: Buffer): Promise<Header> {
  const { path } = source;
  if (source.bytes < LENGTH_BYTES) throw truncated(source, 'header', LENGTH_BYTES);
  const length = head.readBigUInt64LE();
  if (length > MAX_HEADER_BYTES) {
    throw tooLarge(path, "the header's size", length, MAX_HEADER_BYTES);
  }
  const dataStart = LENGTH_BYTES + Number(length);
  if (dataStart > source.bytes) throw truncated(source, 'header', dataStart);

  const header = dataStart <= head.length ? head : await readBytes(source, 0, dataStart);
  const text = decodeJson(path, header.subarray(LENGTH_BYTES, dataStart));
  const tensors: TensorRecord[] = [];
  let entries: MetadataEntry[] = [];
  forEachMember(path, text, (name, valueText) => {
    if (name === '__metadata__') entries = readMetadata(path, valueText);
    else tensors.push(readTensor(path, name, parseJson(path, valueText), dataStart));
  });
  checkCoverage(source, tensors.sort(inFileOrder), dataStart);
  return { format: 'safetensors', byteOrder: 'little', metadata: new Metadata(entries), tensors };
}

/** The format allows only strings. Some writers put in other JSON, which is kept as its text. */
function readMetadata(path: string, text: string): MetadataEntry[] {
  const entries: MetadataEntry[] = [];
  if (text.trim() === 'null') return entries;
  forEachMember(path, text, (key, valueText) => {
    const parsed = parseJson(path, valueText);
    const value = typeof parsed === 'string' ? parsed : valueText.trim();
    if (entries.push({ key, type: 'string', value }) > MAX_METADATA_KEYS)
      throw tooLarge(path, 'the count of metadata keys', entries.length, MAX_METADATA_KEYS);
  });
  return entries;
}

function isSizeList(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((size) => Number.isSafeInteger(size) && size >= 0);
}

function readTensor(file: string, name: string, record: unknown, dataStart: number): TensorRecord {
  const { dtype, shape, data_offsets: span } = (record ?? {}) as Record<string, unknown>;
  if (typeof dtype !== 'string') throw badTensor(file, name, 'has no dtype');
  if (!isSizeList(shape)) throw badTensor(file, name, 'has no valid shape');
  if (shape.length > MAX_DIMENSIONS) {
    throw tooLarge(file, `the rank of tensor ${quote(name)}`, shape.length, MAX_DIMENSIONS);
  }
  if (!isSizeList(span) || span.length !== 2 || span[0] > span[1]) {
    throw badTensor(file, name, 'has no valid data_offsets');
  }
  const bytes = span[1] - span[0];
  const bits = DTYPE_BITS.get(dtype);
  const shapeBytes = bits === undefined ? bytes : (elementsOf(shape) * bits) / 8;
  if (shapeBytes !== bytes) {
    const problem = `has ${bytes} bytes, but ${dtype}[${shape.join(',')}] takes ${shapeBytes}`;
    throw badTensor(file, name, problem);
  }
  const offset = dataStart + span[0];
  const layer = layerOf(name);
  return {
    name,
    dtype,
    shape: sharedShape(shape),
    offset,
    bytes,
    file,
    fileOffset: offset,
    layer,
    loadable: true,
    modelId: '',
  };
}

function checkCoverage(source: ByteSource, tensors: TensorRecord[], dataStart: number): void {
  let end = dataStart;
  let previous: TensorRecord | undefined;
  for (const tensor of tensors) {
    if (tensor.offset > end) {
      throw badTensor(source.path, tensor.name, `follows a gap of ${tensor.offset - end} bytes`);
    }
    if (previous && tensor.offset < end) {
      if (previous.name === tensor.name) continue; // Refused as a duplicate, which says more.
      throw badTensor(source.path, tensor.name, `overlaps ${quote(previous.name)}`);
    }
    end = endOf(tensor);
    previous = tensor;
  }
  if (end > source.bytes) throw truncated(source, 'data', end);
  if (end < source.bytes) {
    const problem = `its tensors end at ${end}, but the file has ${source.bytes} bytes`;
    const sizes = { expectedBytes: end, actualBytes: source.bytes };
    throw new ModelFileError('MALFORMED', source.path, problem, sizes);
  }
}
