// Inside a vm context, as under jest, every read of a global goes through an interceptor and is
// about a hundred times slower. Code that runs for each instruction takes its globals from here.

export const { abs, ceil, clz32, floor, fround, imul, max, min, sqrt, trunc } = Math;
export const INFINITY = Infinity;
export const NOT_A_NUMBER = NaN;
export const toBigInt = BigInt;
export const { asIntN } = BigInt;
export const toNumber = Number;

/** A function with a 64-bit result returns the low word and leaves the high word here. */
export const highWord = new Int32Array(1);
