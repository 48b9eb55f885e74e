// @target sm_80
#include "indexing.cuh"

extern "C" __global__ void sumTree(const float *in, float *sums, int n) {
  extern __shared__ float partial[];
  float sum = 0;
  for (int i = threadInGrid(); i < n; i += threadsInGrid()) sum += in[i];
  partial[threadIdx.x] = sum;
  for (unsigned stride = blockDim.x / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

extern "C" __global__ void dotByShuffle(const double *x, const double *y, double *dots, int n) {
  double dot = 0;
  for (int i = threadInGrid(); i < n; i += threadsInGrid()) dot = fma(x[i], y[i], dot);
  for (int offset = 16; offset > 0; offset /= 2) dot += __shfl_down_sync(ALL_LANES, dot, offset);
  if (laneInWarp() == 0) dots[threadInGrid() / 32] = dot;
}

extern "C" __global__ void extremesByRedux(const int *in, int *extremes) {
  int value = in[threadInGrid()];
  int low = __reduce_min_sync(ALL_LANES, value);
  int high = __reduce_max_sync(ALL_LANES, value);
  unsigned sum = __reduce_add_sync(ALL_LANES, (unsigned)value);
  if (laneInWarp() != 0) return;
  atomicMin(&extremes[0], low);
  atomicMax(&extremes[1], high);
  atomicAdd((unsigned *)&extremes[2], sum);
}

extern "C" __global__ void argmaxByCompareAndSwap(const float *in, unsigned long long *best) {
  unsigned bits = __float_as_uint(in[threadInGrid()]);
  unsigned ordered = bits & 0x80000000u ? ~bits : bits | 0x80000000u;
  unsigned long long mine = (unsigned long long)ordered << 32 | threadInGrid();
  for (unsigned long long seen = 0; seen < mine;) {
    unsigned long long before = atomicCAS(best, seen, mine);
    seen = before == seen ? mine : before;
  }
}

__device__ unsigned blocksFinished = 0;

// Whichever block finishes last adds up the others' sums.
extern "C" __global__ void sumInLastBlock(const unsigned *in, volatile unsigned *sums) {
  __shared__ unsigned sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, in[threadInGrid()]);
  __syncthreads();
  if (threadIdx.x != 0) return;
  sums[blockIdx.x] = sum;
  __threadfence();
  if (atomicInc(&blocksFinished, gridDim.x - 1) != gridDim.x - 1) return;
  __threadfence();
  unsigned total = 0;
  for (unsigned block = 0; block < gridDim.x; block++) total += sums[block];
  sums[gridDim.x] = total;
}

extern "C" __global__ void countAtBarrier(const int *in, int *counts) {
  int value = in[threadInGrid()];
  int negative = __syncthreads_count(value < 0);
  int allNonZero = __syncthreads_and(value != 0);
  int anyRound = __syncthreads_or(value % 256 == 0);
  if (threadIdx.x == 0) counts[blockIdx.x] = negative * 4 + !!allNonZero * 2 + !!anyRound;
}

extern "C" __global__ void histogram(const unsigned char *in, unsigned *bins, int n) {
  __shared__ unsigned local[256];
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) local[bin] = 0;
  __syncthreads();
  for (int i = threadInGrid(); i < n; i += threadsInGrid()) atomicAdd(&local[in[i]], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&bins[bin], local[bin]);
}

extern "C" __global__ void histogramByMatch(const unsigned char *in, unsigned *bins) {
  int bin = in[threadInGrid()] % 16;
  unsigned peers = __match_any_sync(ALL_LANES, bin);
  if (laneInWarp() == __ffs(peers) - 1) atomicAdd(&bins[bin], __popc(peers));
}
