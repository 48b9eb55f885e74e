/** Converts between numbers and the bits of a 16-bit float, which Node 20 has no array for. */
export interface FloatCodec {
  /** The bits of the nearest value, with ties going to even. */
  encode(value: number): number;
  /** The number that the bits stand for. */
  decode(bits: number): number;
}

const SIGN = 0x8000;

/** @internal A 16-bit IEEE 754 layout with the given number of stored fraction bits. */
export function floatCodec(fractionBits: number): FloatCodec {
  const { abs, floor, max, min, log2 } = Math;
  const one = 1 << fractionBits;
  const infinity = SIGN - one;
  const minExponent = 2 - 2 ** (14 - fractionBits);
  return {
    encode(value) {
      if (value !== value) return SIGN - 1;
      const sign = value < 0 || 1 / value < 0 ? SIGN : 0;
      const size = abs(value);
      if (size > 2 ** 200) return sign | infinity;
      // Just under a power of two, log2 may round up. Such a value rounds to that power anyway.
      const exponent = max(floor(log2(size)), minExponent);
      const steps = size * 2 ** (fractionBits - exponent);
      const below = floor(steps);
      const rounded =
        steps - below > 0.5 || (steps - below === 0.5 && below % 2) ? below + 1 : below;
      return sign | min((exponent - minExponent) * one + rounded, infinity);
    },
    decode(bits) {
      const sign = bits & SIGN ? -1 : 1;
      const size = bits & (SIGN - 1);
      if (size >= infinity) return size === infinity ? sign / 0 : 0 / 0;
      const field = size >> fractionBits;
      const steps = (size & (one - 1)) + (field > 0 ? one : 0);
      return sign * steps * 2 ** (max(field - 1, 0) + minExponent - fractionBits);
    },
  };
}
