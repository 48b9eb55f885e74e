/**
 * How a C function that returns a status is exported and called: its symbol, the CUDA version that
 * brought it, and its argument kinds (`i32`, `u64`, `handle`, `ptr`, `text`...) between spaces.
 * `struct8` is a struct of 8 bytes, with no floats, that is passed by value.
 */
export type Prototype = readonly [symbol: string, since: string, parameters: string];
