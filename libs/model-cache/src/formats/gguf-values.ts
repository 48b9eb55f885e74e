import { quote, tooLarge } from '../errors';
import type { MetadataEntry, MetadataType, MetadataValue, Utf8Strings } from '../metadata';
import type { GgufCursor } from './gguf-cursor';
import { MAX_NESTING } from './header';

/** The longest array. It is far above any vocabulary, and below what V8 can decode into. */
const MAX_ARRAY_LENGTH = 2 ** 25;

interface ValueType {
  readonly name: MetadataType;
  /** The size of a scalar, or the least size of a string or an array. */
  readonly bytes: number;
  readonly decode?: (view: DataView, at: number, littleEndian: boolean) => MetadataValue;
}

/** Indexed by the type's id. */
const VALUE_TYPES: readonly ValueType[] = [
  { name: 'u8', bytes: 1, decode: (view, at) => view.getUint8(at) },
  { name: 'i8', bytes: 1, decode: (view, at) => view.getInt8(at) },
  { name: 'u16', bytes: 2, decode: (view, at, little) => view.getUint16(at, little) },
  { name: 'i16', bytes: 2, decode: (view, at, little) => view.getInt16(at, little) },
  { name: 'u32', bytes: 4, decode: (view, at, little) => view.getUint32(at, little) },
  { name: 'i32', bytes: 4, decode: (view, at, little) => view.getInt32(at, little) },
  { name: 'f32', bytes: 4, decode: (view, at, little) => view.getFloat32(at, little) },
  { name: 'bool', bytes: 1, decode: (view, at) => view.getUint8(at) !== 0 },
  { name: 'string', bytes: 8 },
  { name: 'array', bytes: 12 },
  { name: 'u64', bytes: 8, decode: (view, at, little) => view.getBigUint64(at, little) },
  { name: 'i64', bytes: 8, decode: (view, at, little) => view.getBigInt64(at, little) },
  { name: 'f64', bytes: 8, decode: (view, at, little) => view.getFloat64(at, little) },
];

/** Reads one key and its value. An array is checked and stepped over, to be decoded on demand. */
export function readEntry(cursor: GgufCursor): MetadataEntry {
  const key = cursor.string();
  const type = readType(cursor, key);
  if (type.name !== 'array') return { key, type: type.name, value: decode(cursor, type, key) };

  const start = cursor.position;
  const { element, length } = skipArray(cursor, key, 1);
  let value: MetadataValue | undefined;
  return {
    key,
    type: 'array',
    elementType: element.name,
    length,
    get value() {
      cursor.position = start;
      return (value ??= decode(cursor, type, key));
    },
    utf8() {
      cursor.position = start;
      return locateStrings(cursor, key);
    },
  };
}

function locateStrings(cursor: GgufCursor, key: string): Utf8Strings {
  readType(cursor, key);
  const starts = new Uint32Array(cursor.u64());
  const ends = new Uint32Array(starts.length);
  for (let i = 0; i < starts.length; i++) {
    starts[i] = cursor.skip(cursor.u64());
    ends[i] = cursor.position;
  }
  return { bytes: new Uint8Array(cursor.view.buffer), starts, ends };
}

function readType(cursor: GgufCursor, key: string): ValueType {
  const id = cursor.u32();
  if (id < VALUE_TYPES.length) return VALUE_TYPES[id];
  throw cursor.malformed(`key ${quote(key)} has the unknown value type ${id}`);
}

function skipArray(cursor: GgufCursor, key: string, depth: number) {
  const { path } = cursor.source;
  if (depth > MAX_NESTING) throw tooLarge(path, `the nesting of ${quote(key)}`, depth, MAX_NESTING);
  const element = readType(cursor, key);
  const length = cursor.count(element.bytes);
  if (length > MAX_ARRAY_LENGTH) {
    throw tooLarge(path, `the length of ${quote(key)}`, length, MAX_ARRAY_LENGTH);
  }
  if (element.decode) cursor.skip(length * element.bytes);
  else if (element.name === 'string') for (let i = 0; i < length; i++) cursor.skip(cursor.u64());
  else for (let i = 0; i < length; i++) skipArray(cursor, key, depth + 1);
  return { element, length };
}

function decode(cursor: GgufCursor, type: ValueType, key: string): MetadataValue {
  if (type.decode) return type.decode(cursor.view, cursor.skip(type.bytes), cursor.littleEndian);
  if (type.name === 'string') return cursor.string();
  const element = readType(cursor, key);
  // A plain loop, because a vocabulary's scores and types are on the way to a model's first token.
  const values = new Array<MetadataValue>(cursor.u64());
  const { view, littleEndian } = cursor;
  const start = element.decode ? cursor.skip(values.length * element.bytes) : 0;
  for (let i = 0; i < values.length; i++)
    values[i] =
      element.decode?.(view, start + i * element.bytes, littleEndian) ??
      decode(cursor, element, key);
  return values;
}
