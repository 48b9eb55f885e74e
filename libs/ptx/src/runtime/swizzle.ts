/**
 * Where the tensor cores and the copy engine keep a byte of shared memory. The 16-byte pieces of
 * each row of `rowBytes` are permuted by the number of their 128-byte line, counted from
 * `firstLine`. Rows of 16 bytes are left as they are.
 */
export function swizzled(address: number, rowBytes: number, firstLine = 0): number {
  return address ^ ((((address >> 7) - firstLine) << 4) & (rowBytes - 16));
}
