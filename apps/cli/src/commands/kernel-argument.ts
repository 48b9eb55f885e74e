import { type ScalarName, type ScalarType, scalarTypes } from '@warpline/cuda-core';
import { InvalidArgumentError } from 'commander';
import { byteSize } from '../flag-values';

/** One `--arg`: a value, or a pointer to memory that comes from a file, goes to one, or both. */
export type KernelArgument =
  | { readonly kind: 'scalar'; readonly type: ScalarType; readonly value: number | bigint }
  | { readonly kind: 'in' | 'inout'; readonly path: string }
  | { readonly kind: 'out'; readonly path: string; readonly bytes: number };

function float(text: string): number {
  if (/^nan$/i.test(text)) return NaN;
  const value = Number(text.replace(/inf(inity)?$/i, 'Infinity'));
  if (text.trim() !== '' && !Number.isNaN(value)) return value;
  throw new InvalidArgumentError('Expected a number, inf, -inf or nan.');
}

/** The launch checks the range. */
function wholeNumber(text: string, { bytes }: ScalarType): number | bigint {
  const [, sign, digits] = /^([+-]?)(\d+|0x[\da-f]+)$/i.exec(text) ?? [];
  if (!digits) throw new InvalidArgumentError('Expected a whole number, such as -7 or 0xff.');
  const value = sign === '-' ? -BigInt(digits) : BigInt(digits);
  return bytes === 8 ? value : Number(value);
}

/** Parses `f32:2.5`, `in:FILE`, `inout:FILE` or `out:FILE:BYTES`. A file's name may hold colons. */
export function kernelArgument(text: string): KernelArgument {
  const [, kind = '', rest = ''] = /^(\w+):(.+)$/s.exec(text) ?? [];
  if (Object.hasOwn(scalarTypes, kind)) {
    const type: ScalarType = scalarTypes[kind as ScalarName];
    return { kind: 'scalar', type, value: /f/.test(kind) ? float(rest) : wholeNumber(rest, type) };
  }
  if (kind === 'in' || kind === 'inout') return { kind, path: rest };
  const colon = rest.lastIndexOf(':');
  if (kind === 'out' && colon > 0) {
    return { kind, path: rest.slice(0, colon), bytes: byteSize(rest.slice(colon + 1)) };
  }
  const scalars = Object.keys(scalarTypes).join(', ');
  throw new InvalidArgumentError(
    `Expected in:FILE, out:FILE:BYTES, inout:FILE, or TYPE:VALUE with one of ${scalars}.`,
  );
}
