/**
 * The 16-bit floats, without the parser or the executor.
 *
 * @module
 */
import { decode, encode, type Format, FORMATS, Rounding } from './numeric/formats';

/** Converts between numbers and the bits of a 16-bit float, which Node 20 has no array for. */
export interface FloatCodec {
  /** The bits of the nearest value, with ties going to even. */
  encode(value: number): number;
  /** The number that the bits stand for. */
  decode(bits: number): number;
}

/** The codec of half-precision floats, or of bfloat16. */
export function floatCodec(type: 'f16' | 'bf16'): FloatCodec {
  const format = FORMATS.get(type) as Format;
  return {
    encode: (value) => encode(value, format, Rounding.nearest),
    decode: (bits) => decode(bits, format),
  };
}
