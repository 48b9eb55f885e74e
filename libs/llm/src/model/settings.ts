import type { Metadata } from '@warpline/model-cache';
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { malformed, shown, unsupported } from '../errors';

/** The largest of a folder's files besides its weights. Gemma 3's tokenizer.json has 33 MB. */
const MAX_FILE_BYTES = 256 * 2 ** 20;

/** Whether a value is an object of named values, and not a list. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/**
 * Named values from a model's files, checked as they are read. A null counts as absent. It notes
 * what has been read, so that a setting which nothing implements can be refused.
 */
export class Settings {
  readonly #prefix: string;
  readonly #values: Record<string, unknown>;
  readonly #read = new Set<string>();

  /** `prefix` goes before a key in messages. */
  constructor(prefix: string, values: Record<string, unknown> = {}) {
    this.#prefix = prefix;
    this.#values = values;
  }

  /** The keys of a GGUF file that start with `prefix`. Arrays are decoded only if they are read. */
  static ofGguf(metadata: Metadata, prefix: string): Settings {
    const values = {};
    for (const entry of metadata) {
      if (!entry.key.startsWith(prefix)) continue;
      const get = () => (typeof entry.value === 'bigint' ? Number(entry.value) : entry.value);
      Object.defineProperty(values, entry.key.slice(prefix.length), { get, enumerable: true });
    }
    return new Settings(prefix, values);
  }

  /** A JSON file of a folder, if it is there. */
  static async ofFile(folder: string, name: string): Promise<Settings | undefined> {
    const text = await readText(folder, name);
    if (text === undefined) return undefined;
    let values: unknown;
    try {
      values = JSON.parse(text);
    } catch (cause) {
      throw malformed(`${name} is not valid JSON. Download it again`, cause);
    }
    if (isRecord(values)) return new Settings(`${name}'s `, values);
    throw malformed(`${name} does not hold an object`);
  }

  /** The same, with values for the keys that are left out. A null stays. */
  withDefaults(defaults: Record<string, unknown>): Settings {
    return new Settings(this.#prefix, { ...defaults, ...this.#values });
  }

  /** How messages name a key. */
  name(key: string): string {
    return this.#prefix + key;
  }

  get(key: string): unknown {
    this.#read.add(key);
    return Object.hasOwn(this.#values, key) ? (this.#values[key] ?? undefined) : undefined;
  }

  has(key: string): boolean {
    return this.get(key) !== undefined;
  }

  /** A value that passes a test, which `expected` puts in words. */
  checked<T>(key: string, expected: string, passes: (value: T) => boolean, fallback?: T): T {
    const value = (this.get(key) ?? fallback) as T | undefined;
    if (value === undefined) throw malformed(`${this.name(key)} is missing`);
    if (passes(value)) return value;
    throw malformed(`${this.name(key)} should be ${expected}, and is ${shown(value)}`);
  }

  count(key: string, fallback?: number, least = 1): number {
    const passes = (value: number) => Number.isSafeInteger(value) && value >= least;
    return this.checked(key, `a whole number from ${least} up`, passes, fallback);
  }

  positive(key: string, fallback?: number): number {
    return this.checked(key, 'above 0', (value) => Number.isFinite(value) && value > 0, fallback);
  }

  string(key: string, fallback?: string): string {
    return this.checked(key, 'a string', (value) => typeof value === 'string', fallback);
  }

  boolean(key: string, fallback?: boolean): boolean {
    return this.checked(key, 'true or false', (value) => typeof value === 'boolean', fallback);
  }

  list(key: string, fallback?: readonly unknown[]): readonly unknown[] {
    return this.checked(key, 'a list', Array.isArray, fallback);
  }

  /** A nested object, which is empty if it is absent. */
  section(key: string): Settings {
    return new Settings(`${this.name(key)}.`, this.checked(key, 'an object', isRecord, {}));
  }

  /** A list of nested objects. */
  sections(key: string): Settings[] {
    const passes = (list: Record<string, unknown>[]) => Array.isArray(list) && list.every(isRecord);
    const list = this.checked(key, 'a list of objects', passes, []);
    return list.map((values, i) => new Settings(`${this.name(key)}[${i}].`, values));
  }

  /** Refuses a key, unless it is absent or has one of the values that are implemented. */
  allow(key: string, ...implemented: unknown[]): void {
    const value = this.get(key);
    if (value === undefined || implemented.includes(value)) return;
    if (!Array.isArray(value) || value.length > 0) throw this.refusal(key);
  }

  /** The refusal of a key's value. */
  refusal(key: string, choices?: Iterable<string>): Error {
    return unsupported(`value of ${shown(this.name(key)).slice(1, -1)}`, this.get(key), choices);
  }

  /** Refuses any key that has not been read, apart from those that change no result. */
  refuseUnread(...harmless: string[]): void {
    for (const key of Object.keys(this.#values)) {
      if (!this.#read.has(key) && !harmless.includes(key)) this.allow(key);
    }
  }
}

/** A text file of a folder, if it is there. */
export async function readText(folder: string, name: string): Promise<string | undefined> {
  const path = join(folder, name);
  try {
    const found = await stat(path);
    if (!found.isFile()) throw new Error('it is not a file');
    if (found.size > MAX_FILE_BYTES) {
      throw new Error(`it has ${found.size} bytes, over the limit of ${MAX_FILE_BYTES}`);
    }
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw malformed(`${name} cannot be read: ${(cause as Error).message}`, cause);
  }
}
