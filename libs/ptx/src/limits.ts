/** The largest inputs that are accepted, which may rise. Below these, time and memory grow with the text alone. */
export const LIMITS = {
  /** Characters of text in a module that is to be run. Reading a header has no limit. */
  textLength: 128 * 2 ** 20,
  /** Depth of nested scopes, initialiser lists and constant expressions. */
  nesting: 200 as number,
  /** Bytes in one variable or parameter. */
  variableBytes: 2 ** 40,
  /** Bytes from the start of a variable to the end of its initialiser. */
  initialiserBytes: 2 ** 28,
  /** Registers that one function really uses, a 64-bit one counting twice. */
  registers: 60_000 as number,
  /** Depth of nested device function calls in one thread. */
  callDepth: 1024 as number,
  /** Bytes of local memory in one thread, as on hardware. */
  localBytes: 512 * 1024,
} as const;
