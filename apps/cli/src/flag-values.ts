import bytes from 'bytes-iec';
import { InvalidArgumentError } from 'commander';

/** Makes a parser of whole numbers within limits. */
export function integer(least = 0, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    const value = /^\s*\d+\s*$/.test(text) ? Number(text) : NaN;
    if (value >= least && value <= most) return value;
    const range = most < Number.MAX_SAFE_INTEGER ? `from ${least} to ${most}` : `from ${least} up`;
    throw new InvalidArgumentError(`Expected a whole number ${range}.`);
  };
}

/** Makes a parser of decimal numbers within limits. */
export function decimal(least: number, most: number): (text: string) => number {
  return (text) => {
    const value = text.trim() === '' ? NaN : Number(text);
    if (value >= least && value <= most) return value;
    throw new InvalidArgumentError(`Expected a number from ${least} to ${most}.`);
  };
}

/** Parses `4096`, `20GB`, `20G` or `1.5GiB`. */
export function byteSize(text: string): number {
  const match = /^(\d+(?:\.\d+)?) *(?:([kmgtp]i?)b?|b)?$/i.exec(text);
  const value = match && bytes.parse(`${match[1]}${match[2] ?? ''}b`);
  if (value !== null && Number.isSafeInteger(value)) return value;
  throw new InvalidArgumentError('Expected a size such as 4096, 20GB or 1.5GiB.');
}

/** Parses `0,1` or `all`. */
export function deviceList(text: string): number[] | 'all' {
  if (text === 'all') return text;
  const ordinals = text.split(',').map(integer());
  if (new Set(ordinals).size === ordinals.length) return ordinals;
  throw new InvalidArgumentError('A device is named twice.');
}

/** Parses `3-7`, or `3` for one layer. */
export function layerRange(text: string): { first: number; last: number } {
  const [, first, last = first] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(text) ?? [];
  if (Number(first) <= Number(last)) return { first: Number(first), last: Number(last) };
  throw new InvalidArgumentError('Expected a rising range such as 0-15, or one layer.');
}

/** Parses `X`, `X,Y` or `X,Y,Z`. */
export function dimensions(text: string): [number, number, number] {
  const [x, y = 1, z = 1, ...extra] = text.split(',').map(integer(1));
  if (extra.length === 0) return [x, y, z];
  throw new InvalidArgumentError('Expected at most three dimensions.');
}

/** Makes a parser for a flag that may be given several times. */
export function repeated<T>(parse: (text: string) => T): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}
