// Looking up a global costs hundreds of times as much inside jest.
const { imul } = Math;

const STEP = 0x9e3779b1 | 0;

/**
 * The CPU's twin of `kernels/checksum.cu`: writes the two sums of `bytes` bytes from `start` to
 * `sums` at `slot`. Hot path.
 */
export function checksum(
  view: DataView,
  start: number,
  bytes: number,
  sums: Uint32Array,
  slot: number,
): void {
  const wordsEnd = start + (bytes & ~3);
  let tail = 0;
  for (let at = start + bytes - 1; at >= wordsEnd; at--) tail = (tail << 8) | view.getUint8(at);

  let low = 0;
  let high = 0;
  let key = 0;
  for (let at = start, end = start + bytes; at < end; at += 4) {
    const word = at < wordsEnd ? view.getInt32(at, true) : tail;
    key = (key + STEP) | 0;
    let mixed = imul((word + key) | 0, 0x85ebca6b | 0);
    mixed = imul(mixed ^ (mixed >>> 15), 0xc2b2ae35 | 0);
    low = (low + mixed) | 0;
    high = (high + (mixed ^ (mixed >>> 16))) | 0;
  }
  sums[2 * slot] = low;
  sums[2 * slot + 1] = high;
}
