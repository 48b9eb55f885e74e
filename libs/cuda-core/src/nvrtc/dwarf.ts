/** The tags of DWARF's entries that describe kernels and their types. */
export const Tag = {
  array: 0x01,
  class: 0x02,
  enumeration: 0x04,
  parameter: 0x05,
  member: 0x0d,
  pointer: 0x0f,
  reference: 0x10,
  structure: 0x13,
  typedef: 0x16,
  union: 0x17,
  base: 0x24,
  const: 0x26,
  subprogram: 0x2e,
  volatile: 0x35,
  restrict: 0x37,
} as const;

/** One debugging information entry, with the attributes that are of use here. */
export interface Entry {
  tag: number;
  children: Entry[];
  name?: string;
  symbol?: string;
  type?: Entry;
  bytes?: number;
  bits?: number;
  encoding?: number;
  constant?: number;
  count?: number;
  /** A member's place in its struct. */
  offset?: number;
}

const ATTRIBUTES: Readonly<Record<number, keyof Entry>> = {
  0x03: 'name',
  0x0b: 'bytes',
  0x0d: 'bits',
  0x1c: 'constant',
  0x37: 'count',
  0x38: 'offset',
  0x3e: 'encoding',
  0x49: 'type',
  0x6e: 'symbol',
  0x2007: 'symbol',
};

/** A unit's length, version, table of abbreviations and address size. */
const UNIT_HEADER_BYTES = 11;

/** Reads a section, which PTX spells as lists of integers. Labels read as 0. */
class SectionReader {
  at = 0;
  readonly #bytes: number[] = [];

  constructor(ptx: string, name: string) {
    const text = new RegExp(`^\\s?\\.section\\s+\\.${name}\\s*\\{([^}]*)`, 'm').exec(ptx)?.[1];
    for (const [, bits, list] of (text ?? '').matchAll(/\.b(\d+) (.*)/g)) {
      for (const value of list.split(',').map((item) => Number(item) || 0)) {
        for (let bit = 0; bit < Number(bits); bit += 8) this.#bytes.push((value / 2 ** bit) & 255);
      }
    }
  }

  get ended(): boolean {
    return this.at >= this.#bytes.length;
  }

  fixed(bytes: number): number {
    return this.#bytes.slice(this.at, (this.at += bytes)).reduceRight((a, b) => a * 256 + b, 0);
  }

  /** An integer in LEB128. */
  varying(signed = false): number {
    let [value, scale, byte] = [0, 1, 128];
    for (; byte & 128; scale *= 128) value += ((byte = this.fixed(1)) & 127) * scale;
    return signed && byte & 64 ? value - scale : value;
  }

  text(): string {
    const end = this.#bytes.indexOf(0, this.at);
    const bytes = this.#bytes.slice(this.at, end);
    this.at += bytes.length + 1;
    return Buffer.from(bytes).toString();
  }

  /** Skips an expression, and gives its first operand: for a member, its offset. */
  block(bytes: number): number {
    const end = this.at++ + bytes;
    const operand = this.varying();
    this.at = end;
    return operand;
  }

  value(form: number): number | string {
    const bytes = FIXED_FORMS[form];
    if (bytes) return this.fixed(bytes);
    if (BLOCK_FORMS[form]) return this.block(this.fixed(BLOCK_FORMS[form]));
    if (form === 0x08) return this.text();
    if (form === 0x0d || form === 0x0f) return this.varying(form === 0x0d);
    throw new RangeError(`DWARF form ${form} is not known`);
  }
}

/** The size of a value in each form of DWARF 2 that has one, and that of each block's length. */
const FIXED_FORMS: Record<number, number> = { 1: 8, 5: 2, 6: 4, 7: 8, 11: 1, 12: 1, 16: 4, 19: 4 };
const BLOCK_FORMS: Record<number, number> = { 3: 2, 4: 4, 10: 1 };

function readAbbreviations(reader: SectionReader) {
  const table = new Map<number, { tag: number; parent: boolean; forms: [number, number][] }>();
  for (let code; (code = reader.varying());) {
    const [tag, parent] = [reader.varying(), reader.fixed(1) === 1];
    const forms: [number, number][] = [];
    for (let attribute; (attribute = reader.varying());) forms.push([attribute, reader.varying()]);
    reader.varying();
    table.set(code, { tag, parent, forms });
  }
  return table;
}

/**
 * Every entry in the one unit of DWARF 2 that NVRTC puts in PTX under `-G`.
 *
 * @throws `RangeError` if it is in some other format.
 */
export function debugEntries(ptx: string): Entry[] {
  const abbreviations = readAbbreviations(new SectionReader(ptx, 'debug_abbrev'));
  const reader = new SectionReader(ptx, 'debug_info');
  const entries = new Map<number, Entry>();
  const references: [Entry, number][] = [];
  const parents: Entry[] = [];
  for (reader.at = UNIT_HEADER_BYTES; !reader.ended;) {
    const start = reader.at;
    const abbreviation = abbreviations.get(reader.varying());
    if (!abbreviation) {
      parents.pop();
      continue;
    }
    const entry: Entry = { tag: abbreviation.tag, children: [] };
    for (const [attribute, form] of abbreviation.forms) {
      const [key, value] = [ATTRIBUTES[attribute], reader.value(form)];
      if (key === 'type') references.push([entry, value as number]);
      else if (key) Object.assign(entry, { [key]: value });
    }
    entries.set(start, entry);
    parents.at(-1)?.children.push(entry);
    if (abbreviation.parent) parents.push(entry);
  }
  for (const [entry, target] of references) entry.type = entries.get(target);
  return [...entries.values()];
}
