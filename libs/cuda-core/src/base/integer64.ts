// Captured, because looking up a global is slow inside jest.
const { floor } = Math;

/** Stores a safe integer in 64 bits without making a bigint. */
export function writeInteger64(to: DataView, offset: number, value: number): void {
  to.setUint32(offset, value, true);
  to.setInt32(offset + 4, floor(value / 2 ** 32), true);
}
