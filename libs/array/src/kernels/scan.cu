// Cumulative sums. Long lines are cut into tiles, whose sums are scanned first. No block waits for
// another, so the order of the additions is fixed, and results repeat.
// @instance sumTiles<float32>
// @instance sumTiles<float64>
// @instance sumTiles<int64>
// @instance scanTiles<float32>
// @instance scanTiles<float64>
// @instance scanTiles<int64>
// @instance scanLines<float32>
// @instance scanLines<float64>
// @instance scanLines<int64>
#include "common.cuh"

constexpr int THREADS = 256, WARPS = THREADS / 32, ROUNDS = 4, TILE = THREADS * ROUNDS * 4;

// What a type is summed in.
template <class T> struct Widen { using To = T; };
template <> struct Widen<float> { using To = double; };
template <class T> using Wide = typename Widen<T>::To;

// Each warp has a run of the tile, which it takes in rounds of four elements a lane.
__device__ int placeOf(int round) {
  return ((threadIdx.x / 32 * ROUNDS + round) * 32 + threadIdx.x % 32) * 4;
}

template <class T> __device__ void loadTile(Four<T> (&values)[ROUNDS], const T *from, i64 left) {
  if (left >= TILE && isAligned(from)) {
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) values[round] = *(const Four<T> *)(from + placeOf(round));
    return;
  }
#pragma unroll
  for (int i = 0; i < ROUNDS * 4; i++) {
    int place = placeOf(i / 4) + i % 4;
    values[i / 4].at[i % 4] = place < left ? from[place] : 0;
  }
}

template <class T, class Sum = Wide<T>>
KERNEL(THREADS) sumTiles(const T *__restrict__ in, Sum *sums, i64 length, u32 tiles) {
  __shared__ Sum ofWarps[WARPS];
  i64 start = i64(blockIdx.x % tiles) * TILE;
  Four<T> values[ROUNDS];
  loadTile(values, in + blockIdx.x / tiles * length + start, length - start);
  Sum sum = 0;
#pragma unroll
  for (int i = 0; i < ROUNDS * 4; i++) sum += values[i / 4].at[i % 4];
  sum = warpScan(sum);
  if (threadIdx.x % 32 == 31) ofWarps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  sum = 0;
  for (int warp = 0; warp < WARPS; warp++) sum += ofWarps[warp];
  sums[blockIdx.x] = sum;
}

template <class T, class Sum = Wide<T>>
KERNEL(THREADS) scanTiles(const T *__restrict__ in, const Sum *scanned, T *out, i64 length, u32 tiles) {
  __shared__ Sum ofWarps[WARPS];
  // Backward, because the tiles that were summed last are still in the cache.
  u32 tile = gridDim.x - 1 - blockIdx.x;
  i64 start = i64(tile % tiles) * TILE, first = tile / tiles * length + start, left = length - start;
  Four<T> values[ROUNDS];
  loadTile(values, in + first, left);
  Sum carry = start > 0 ? scanned[tile - 1] : 0, before[ROUNDS], total = 0;
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    const T *at = values[round].at;
    Sum through = warpScan(Sum(at[0]) + at[1] + at[2] + at[3]);
    Sum previous = __shfl_up_sync(WARP, through, 1);
    before[round] = threadIdx.x % 32 > 0 ? total + previous : total;
    total += __shfl_sync(WARP, through, 31);
  }
  if (threadIdx.x % 32 == 0) ofWarps[threadIdx.x / 32] = total;
  __syncthreads();
  for (int warp = 0; warp < threadIdx.x / 32; warp++) carry += ofWarps[warp];
  out += first;
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    Sum sum = carry + before[round];
    Four<T> sums;
#pragma unroll
    for (int i = 0; i < 4; i++) sums.at[i] = sum += values[round].at[i];
    if (left >= TILE && isAligned(out)) *(Four<T> *)(out + placeOf(round)) = sums;
    else {
#pragma unroll
      for (int i = 0; i < 4; i++) {
        if (placeOf(round) + i < left) out[placeOf(round) + i] = sums.at[i];
      }
    }
  }
}

// A thread for each line, whose elements lie `step` apart.
template <class T, class Sum = Wide<T>>
KERNEL(THREADS) scanLines(const T *__restrict__ in, T *out, i64 lines, i64 length, i64 step) {
  i64 line = globalThread();
  if (line >= lines) return;
  Sum sum = 0;
  i64 at = line / step * length * step + line % step;
  for (i64 i = 0; i < length; i++, at += step) out[at] = sum += in[at];
}
