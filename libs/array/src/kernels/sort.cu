// Stable sorts and searches of rows of unsigned keys.
// @instance sortShort<uint32>
// @instance sortShort<uint64>
// @instance countDigits<uint32>
// @instance countDigits<uint64>
// @instance moveDigits<uint32, false>
// @instance moveDigits<uint64, false>
// @instance moveDigits<uint32, true>
// @instance moveDigits<uint64, true>
// @instance search<uint32>
// @instance search<uint64>
#include "common.cuh"

constexpr int DIGITS = 256, THREADS = DIGITS, WARPS = THREADS / 32, EACH = 16, TILE = THREADS * EACH;

extern __shared__ u64 dynamicShared[];

// A bitonic network in shared memory, over rows padded to `span`, a power of two. A block holds
// `held` keys. Ties go by position, which makes it stable.
template <class Key>
KERNEL(1024) sortShort(const Key *in, Key *out, u32 *order, i64 rows, u32 length, u32 span, u32 held) {
  Key *keys = (Key *)dynamicShared;
  u32 *places = (u32 *)(keys + held);
  i64 firstRow = i64(blockIdx.x) * (held / span);
  for (u32 i = threadIdx.x; i < held; i += blockDim.x) {
    i64 row = firstRow + i / span;
    places[i] = i % span;
    keys[i] = row < rows && i % span < length ? in[row * length + i % span] : ~Key(0);
  }
  for (u32 run = 2; run <= span; run *= 2) {
    for (u32 gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (u32 pair = threadIdx.x; pair < held / 2; pair += blockDim.x) {
        u32 low = 2 * pair - (pair & (gap - 1)), high = low ^ (gap == run / 2 ? run - 1 : gap);
        Key a = keys[low], b = keys[high];
        u32 p = places[low], q = places[high];
        if (a > b || (a == b && p > q)) keys[low] = b, keys[high] = a, places[low] = q, places[high] = p;
      }
    }
  }
  __syncthreads();
  for (u32 i = threadIdx.x; i < held; i += blockDim.x) {
    i64 row = firstRow + i / span;
    if (row >= rows || i % span >= length) continue;
    out[row * length + i % span] = keys[i];
    if (order) order[row * length + i % span] = places[i];
  }
}

// A block's tile in one pass of the radix sort. Counts are laid out by row, digit and tile, so
// that their cumulative sum says where each tile's keys of each digit end.
struct Tile {
  i64 row, start, counter;
  int size;

  __device__ Tile(i64 length, u32 tiles) {
    u32 line = blockIdx.x / tiles, tile = blockIdx.x % tiles;
    row = line * length;
    start = i64(tile) * TILE;
    counter = (i64(line) * DIGITS + threadIdx.x) * tiles + tile;
    size = min(length - start, i64(TILE));
  }

  __device__ static int place(int i) { return (threadIdx.x / 32 * EACH + i) * 32 + threadIdx.x % 32; }

  // The padding has the last digit, and so stays at the end.
  template <class Key> __device__ void load(Key (&keys)[EACH], const Key *__restrict__ in) {
#pragma unroll
    for (int i = 0; i < EACH; i++) keys[i] = place(i) < size ? in[row + start + place(i)] : ~Key(0);
  }

  __device__ int padding() { return threadIdx.x == DIGITS - 1 ? TILE - size : 0; }
};

template <class Key> __device__ u32 digitOf(Key key, u32 shift) { return u32(key >> shift) % DIGITS; }

template <class Key>
KERNEL(THREADS) countDigits(const Key *in, i64 *counts, i64 length, u32 tiles, u32 shift) {
  __shared__ u32 seen[DIGITS];
  Tile tile(length, tiles);
  Key keys[EACH];
  tile.load(keys, in);
  seen[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < EACH; i++) atomicAdd(&seen[digitOf(keys[i], shift)], 1);
  __syncthreads();
  counts[tile.counter] = seen[threadIdx.x] - tile.padding();
}

// The lanes that hold the same digit. Eight votes are quicker than `match`.
__device__ u32 lanesWith(u32 digit) {
  u32 lanes = WARP;
#pragma unroll
  for (int bit = 1; bit < DIGITS; bit *= 2) {
    bool set = digit & bit;
    lanes &= __ballot_sync(WARP, set) ^ (set ? 0 : WARP);
  }
  return lanes;
}

// Orders the tile in shared memory first, so that keys of one digit are written side by side.
template <class Key, bool WITH_ORDER>
KERNEL(THREADS) moveDigits(const Key *in, Key *out, const u32 *orderIn, u32 *orderOut, const i64 *ends,
                           i64 length, u32 tiles, u32 shift) {
  __shared__ Key sorted[TILE];
  __shared__ u32 seen[WARPS][DIGITS], ofWarps[WARPS];
  __shared__ i64 targets[DIGITS];
  Tile tile(length, tiles);
  u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32, ranks[EACH];
  Key keys[EACH];
  tile.load(keys, in);
  i64 end = ends[tile.counter];
  for (int i = lane; i < DIGITS; i += 32) seen[warp][i] = 0;
  __syncwarp();
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    u32 digit = digitOf(keys[i], shift), lanes = lanesWith(digit);
    ranks[i] = seen[warp][digit] + __popc(lanes & ((1u << lane) - 1));
    __syncwarp();
    if (lanes >> lane == 1) seen[warp][digit] = ranks[i] + 1;
    __syncwarp();
  }
  __syncthreads();

  // Here each thread stands for a digit.
  u32 total = 0;
  for (int w = 0; w < WARPS; w++) total += seen[w][threadIdx.x];
  u32 first = warpScan(total);
  if (lane == 31) ofWarps[warp] = first;
  __syncthreads();
  for (int w = 0; w < warp; w++) first += ofWarps[w];
  targets[threadIdx.x] = tile.row + end + tile.padding() - first;
  for (int w = WARPS - 1; w >= 0; w--) seen[w][threadIdx.x] = first -= seen[w][threadIdx.x];
  __syncthreads();

#pragma unroll
  for (int i = 0; i < EACH; i++) sorted[ranks[i] += seen[warp][digitOf(keys[i], shift)]] = keys[i];
  __syncthreads();
#pragma unroll
  for (int i = 0, at = threadIdx.x; i < EACH; i++, at += THREADS) {
    keys[i] = sorted[at];
    if (at < tile.size) out[targets[digitOf(keys[i], shift)] + at] = keys[i];
  }
  if (!WITH_ORDER) return;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    i64 from = tile.start + Tile::place(i);
    if (Tile::place(i) < tile.size) sorted[ranks[i]] = orderIn ? orderIn[tile.row + from] : from;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0, at = threadIdx.x; i < EACH; i++, at += THREADS) {
    if (at < tile.size) orderOut[targets[digitOf(keys[i], shift)] + at] = sorted[at];
  }
}

template <class Key>
KERNEL(THREADS) search(const Key *sorted, i64 length, const Key *wanted, i64 *out, i64 count, u32 right) {
  i64 i = globalThread(), low = 0, high = length;
  if (i >= count) return;
  Key key = wanted[i];
  while (low < high) {
    i64 middle = (low + high) / 2;
    if (right ? sorted[middle] <= key : sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  out[i] = low;
}
