// Kernels that write where their input says. Their atomics are on integers, so results repeat.
// @instance count<int32>
// @instance count<int64>
#include "common.cuh"

constexpr int THREADS = 256;

extern __shared__ u32 ofBlock[];

// Counts each value below `bins`, and reports any other in `fault` (see engine/index-checks.ts).
// With `inShared`, a block counts in shared memory first.
template <class T>
KERNEL(THREADS) count(const T *__restrict__ in, i64 length, i64 *counts, i64 bins, u32 inShared, i64 *fault) {
  if (inShared) {
    for (int bin = threadIdx.x; bin < bins; bin += THREADS) ofBlock[bin] = 0;
    __syncthreads();
  }
  auto add = [&](T value) {
    if (value < 0 || value >= bins) fault[0] = value, fault[1] = bins + 1;
    else if (inShared) atomicAdd(&ofBlock[value], 1);
    else atomicAdd((u64 *)&counts[value], 1);
  };
  i64 fours = isAligned(in) ? length / 4 : 0, threads = i64(gridDim.x) * THREADS;
  for (i64 i = globalThread(); i < fours; i += threads) {
    Four<T> values = ((const Four<T> *)in)[i];
#pragma unroll
    for (int k = 0; k < 4; k++) add(values.at[k]);
  }
  for (i64 i = fours * 4 + globalThread(); i < length; i += threads) add(in[i]);
  if (!inShared) return;
  __syncthreads();
  for (int bin = threadIdx.x; bin < bins; bin += THREADS) {
    if (ofBlock[bin]) atomicAdd((u64 *)&counts[bin], ofBlock[bin]);
  }
}

// Notes for each target the last position that names it. Negative targets are passed over.
KERNEL(THREADS) invert(const i64 *targets, i64 length, i64 *sources) {
  i64 i = globalThread();
  if (i < length && targets[i] >= 0) atomicMax(&sources[targets[i]], i);
}
