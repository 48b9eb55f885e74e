import { clz32, highWord, min } from './globals';

/** Shifts of 64 or more clear every bit, or fill with the sign. */
export function shiftLeft64(low: number, high: number, count: number): number {
  if (count >>> 0 >= 32) {
    highWord[0] = count >>> 0 < 64 ? low << count : 0;
    return 0;
  }
  highWord[0] = (high << count) | ((low >>> 1) >>> (31 - count));
  return low << count;
}

export function shiftRight64(low: number, high: number, count: number, signed: boolean): number {
  const fill = signed ? high >> 31 : 0;
  const shifted = signed ? high >> count : (high >>> count) | 0;
  if (count >>> 0 >= 32) {
    highWord[0] = fill;
    return count >>> 0 < 64 ? shifted : fill;
  }
  highWord[0] = shifted;
  return (low >>> count) | ((high << 1) << (31 - count));
}

/** A word of the pair `high:low` after a shift of at most 32. */
export function funnelShift(low: number, high: number, count: number, left: boolean): number {
  return shiftRight64(low, high, left ? 32 - count : count, false);
}

export function populationCount(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  const bytes = (nibbles + (nibbles >>> 4)) & 0x0f0f0f0f;
  const halves = bytes + (bytes >>> 8);
  return (halves + (halves >>> 16)) & 0x3f;
}

export function reverseBits(word: number): number {
  let bits = ((word >>> 1) & 0x55555555) | ((word & 0x55555555) << 1);
  bits = ((bits >>> 2) & 0x33333333) | ((bits & 0x33333333) << 2);
  bits = ((bits >>> 4) & 0x0f0f0f0f) | ((bits & 0x0f0f0f0f) << 4);
  return (bits << 24) | ((bits & 0xff00) << 8) | ((bits >>> 8) & 0xff00) | (bits >>> 24);
}

export function leadingZeros64(low: number, high: number): number {
  return high === 0 ? 32 + clz32(low) : clz32(high);
}

/** A word with its lowest `count` bits set, for any count. */
export function lowBits(count: number): number {
  return count >= 32 ? -1 : count <= 0 ? 0 : ~(-1 << count);
}

/** `bfe`. A 32-bit value is given extended to 64 bits, so both widths behave alike past the top. */
export function extractField(
  low: number,
  high: number,
  start: number,
  length: number,
  signed: boolean,
): number {
  const top = min(start + length - 1, 63);
  const fill = signed && length > 0 ? -(((top < 32 ? low : high) >>> top) & 1) : 0;
  const shifted = shiftRight64(low, high, start, signed);
  highWord[0] = blend(fill, highWord[0], lowBits(length - 32));
  return blend(fill, shifted, lowBits(length));
}

/** `bfi`. */
export function insertField(
  fieldLow: number,
  fieldHigh: number,
  low: number,
  high: number,
  start: number,
  length: number,
): number {
  const shifted = shiftLeft64(fieldLow, fieldHigh, start);
  highWord[0] = blend(high, highWord[0], lowBits(start + length - 32) & ~lowBits(start - 32));
  return blend(low, shifted, lowBits(start + length) & ~lowBits(start));
}

function blend(outside: number, inside: number, mask: number): number {
  return (outside & ~mask) | (inside & mask);
}

/** `fns`: the position of the `offset`th set bit, counting up or down from `base`. */
export function findNthSet(mask: number, base: number, offset: number): number {
  if (offset === 0) return (mask >>> base) & 1 ? base : -1;
  const step = offset > 0 ? 1 : -1;
  let left = offset * step;
  for (let position = base; position >= 0 && position < 32; position += step) {
    if ((mask >>> position) & 1 && --left === 0) return position;
  }
  return -1;
}

/** `szext`, with a width of at most 32. */
export function extendFrom(value: number, width: number, signed: boolean): number {
  return extractField(value, 0, 0, width, signed);
}

/** `prmt`: each nibble of the selector picks a byte, or with its top bit that byte's sign. */
export function permute(a: number, b: number, selector: number): number {
  let result = 0;
  for (let lane = 0; lane < 4; lane++) {
    const pick = selector >> (lane * 4);
    const top = (pick & 4 ? b : a) << (24 - (pick & 3) * 8);
    result |= (pick & 8 ? (top >> 31) & 0xff : top >>> 24) << (lane * 8);
  }
  return result;
}

/** `lop3`: the table gives the result for each combination of one bit from each input. */
export function lookUpBits(a: number, b: number, c: number, table: number): number {
  let result = 0;
  for (let row = 0; row < 8; row++) {
    if ((table >> row) & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}
