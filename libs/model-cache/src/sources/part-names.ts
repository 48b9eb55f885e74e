import { basename } from 'node:path';

/** The usual name of one part among several: `stem-00002-of-00005.ext`. */
const PART_NAME = /^(.*-)(\d{5,6})(-of-)(\d{5,6})(\D.*)?$/is;

/** A name that all the parts of one model share. */
export function wholeName(name: string): string {
  const [, stem, , , , ending = ''] = PART_NAME.exec(name) ?? [];
  return stem ? stem.slice(0, -1) + ending : name;
}

/** What a part's name says. */
export interface PartName {
  /** The number after `-of-`. */
  readonly total: number;
  /** The name of the part with another number. */
  numbered(number: number): string;
}

export function partName(path: string): PartName | undefined {
  const [, stem, digits, of, total, ending = ''] = PART_NAME.exec(basename(path)) ?? [];
  if (!stem) return undefined;
  return {
    total: Number(total),
    numbered: (number) => stem + String(number).padStart(digits.length, '0') + of + total + ending,
  };
}

/** The names of parts `first` to `last`. */
export function partNames({ numbered }: PartName, first: number, last: number): string[] {
  return Array.from({ length: last - first + 1 }, (_, index) => numbered(first + index));
}
