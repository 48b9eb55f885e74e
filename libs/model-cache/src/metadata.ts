import { quote, SelectionError } from './errors';

/** The type of a metadata value. In safetensors it is always `string`. */
export type MetadataType =
  | 'u8'
  | 'i8'
  | 'u16'
  | 'i16'
  | 'u32'
  | 'i32'
  | 'u64'
  | 'i64'
  | 'f32'
  | 'f64'
  | 'bool'
  | 'string'
  | 'array';

/** A metadata value. The 64-bit integers are bigints. */
export type MetadataValue = number | bigint | boolean | string | readonly MetadataValue[];

/** One key of a model's metadata. */
export interface MetadataEntry {
  /** Its name. */
  readonly key: string;
  /** The type of its value. */
  readonly type: MetadataType;
  /** The type of an array's elements. */
  readonly elementType?: MetadataType;
  /** The length of an array, which is known without decoding it. */
  readonly length?: number;
  /** The value. An array is decoded when this is first read. */
  readonly value: MetadataValue;
  /** @internal Finds the strings of an array of them. */
  utf8?(): Utf8Strings;
}

/** Strings that have not been decoded. String `i` is `bytes.subarray(starts[i], ends[i])`. */
export interface Utf8Strings {
  /** Holds the strings, and other things between them. Do not write to it. */
  readonly bytes: Uint8Array;
  /** Where each string starts. */
  readonly starts: Uint32Array;
  /** Where each string ends. */
  readonly ends: Uint32Array;
}

const isNumeric = (type: MetadataType | undefined): boolean => /^[uif]\d/.test(type ?? '');

/**
 * A model's keys and values. The typed getters throw a {@link SelectionError} for a value of
 * another type, and for a missing key unless they are given a fallback.
 */
export class Metadata implements Iterable<MetadataEntry> {
  readonly #entries = new Map<string, MetadataEntry>();

  /** @internal Where a key is repeated, the first counts. */
  constructor(entries: Iterable<MetadataEntry>) {
    for (const entry of entries) if (!this.has(entry.key)) this.#entries.set(entry.key, entry);
  }

  /** The number of keys. */
  get size(): number {
    return this.#entries.size;
  }

  /** The entries in the file's order. Listing them decodes no array. */
  [Symbol.iterator](): Iterator<MetadataEntry> {
    return this.#entries.values();
  }

  /** Whether the key is present. */
  has(key: string): boolean {
    return this.#entries.has(key);
  }

  /** The value of a key, whatever its type. */
  get(key: string): MetadataValue | undefined {
    return this.#entries.get(key)?.value;
  }

  /** A string. */
  string(key: string, fallback?: string): string {
    return this.#typed(key, 'a string', ({ type }) => type === 'string', fallback);
  }

  /** A boolean. */
  boolean(key: string, fallback?: boolean): boolean {
    return this.#typed(key, 'a boolean', ({ type }) => type === 'bool', fallback);
  }

  /** A number of any width. A 64-bit integer that a number cannot hold exactly is refused. */
  number(key: string, fallback?: number): number {
    const value = this.#typed(key, 'a number', ({ type }) => isNumeric(type), fallback);
    return exactNumber(key, value);
  }

  /** An array of strings, such as `tokenizer.ggml.tokens`. */
  strings(key: string, fallback?: readonly string[]): readonly string[] {
    return this.#typed(key, 'strings', ({ elementType }) => elementType === 'string', fallback);
  }

  /** An array of strings as it lies in the file, which is far quicker for a large vocabulary. */
  utf8(key: string): Utf8Strings {
    return this.#entry(key, 'strings', ({ elementType }) => elementType === 'string').utf8!();
  }

  /** An array of numbers of any width, such as `tokenizer.ggml.scores`. */
  numbers(key: string, fallback?: readonly number[]): readonly number[] {
    const values = this.#typed(key, 'numbers', (entry) => isNumeric(entry.elementType), fallback);
    return typeof values[0] === 'bigint' ? values.map((value) => exactNumber(key, value)) : values;
  }

  #typed<T>(key: string, wanted: string, fits: (entry: MetadataEntry) => boolean, fallback?: T): T {
    if (fallback !== undefined && !this.has(key)) return fallback;
    return this.#entry(key, wanted, fits).value as T;
  }

  #entry(key: string, wanted: string, fits: (entry: MetadataEntry) => boolean): MetadataEntry {
    const entry = this.#entries.get(key);
    if (!entry) {
      throw new SelectionError('NO_MATCH', key, `The model has no metadata key ${quote(key)}`);
    }
    if (fits(entry)) return entry;
    const found = entry.elementType ? `${entry.elementType}[]` : entry.type;
    throw new SelectionError('WRONG_TYPE', key, `Key ${quote(key)} holds ${found}, not ${wanted}`);
  }
}

function exactNumber(key: string, value: number | bigint): number {
  if (typeof value === 'number' || Number.isSafeInteger(Number(value))) return Number(value);
  const message = `Key ${quote(key)} holds ${value}, too large for a number. Read it with get()`;
  throw new SelectionError('WRONG_TYPE', key, message);
}
