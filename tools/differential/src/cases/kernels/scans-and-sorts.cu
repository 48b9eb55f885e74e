#include "indexing.cuh"

constexpr int BLOCK = 256;

// The sum of the values of the threads before this one in the block.
__device__ int sumBefore(int value, int *total) {
  __shared__ int warpSums[BLOCK / 32];
  int inclusive = value;
  for (int offset = 1; offset < 32; offset *= 2) {
    int below = __shfl_up_sync(ALL_LANES, inclusive, offset);
    if (laneInWarp() >= offset) inclusive += below;
  }
  __syncthreads();
  if (laneInWarp() == 31) warpSums[threadIdx.x / 32] = inclusive;
  __syncthreads();
  int before = inclusive - value;
  *total = 0;
  for (int warp = 0; warp < BLOCK / 32; warp++) {
    if (warp < threadIdx.x / 32) before += warpSums[warp];
    *total += warpSums[warp];
  }
  return before;
}

extern "C" __global__ void scanByShuffle(const short *in, int *out) {
  int total;
  out[threadInGrid()] = sumBefore(in[threadInGrid()], &total);
}

extern "C" __global__ void scanByDoubling(const float *in, float *out) {
  __shared__ float buffers[2][BLOCK];
  int t = threadIdx.x, current = 0;
  buffers[0][t] = in[threadInGrid()];
  for (int offset = 1; offset < BLOCK; offset *= 2, current ^= 1) {
    __syncthreads();
    float *from = buffers[current];
    buffers[current ^ 1][t] = t >= offset ? from[t] + from[t - offset] : from[t];
  }
  out[threadInGrid()] = buffers[current][t];
}

extern "C" __global__ void scanBySweeps(const unsigned *in, unsigned long long *out) {
  __shared__ unsigned long long tree[BLOCK];
  int t = threadIdx.x;
  tree[t] = in[t];
  for (int span = 2; span <= BLOCK; span *= 2) {
    __syncthreads();
    if ((t + 1) % span == 0) tree[t] += tree[t - span / 2];
  }
  for (int span = BLOCK / 2; span > 1; span /= 2) {
    __syncthreads();
    if ((t + 1) % span == 0 && t + span / 2 < BLOCK) tree[t + span / 2] += tree[t];
  }
  __syncthreads();
  out[t] = tree[t];
}

extern "C" __global__ void compactByBallot(const int *in, int *out, int n) {
  int kept = 0;
  for (int i = laneInWarp(); i < n; i += 32) {
    bool keep = in[i] % 3 == 0;
    unsigned keepers = __ballot_sync(ALL_LANES, keep);
    if (keep) out[kept + __popc(keepers & ((1u << laneInWarp()) - 1))] = in[i];
    kept += __popc(keepers);
  }
}

extern "C" __global__ void bitonicSort(const float *in, float *out) {
  __shared__ float keys[BLOCK];
  unsigned t = threadIdx.x;
  keys[t] = in[t];
  for (unsigned run = 2; run <= BLOCK; run *= 2) {
    for (unsigned gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      unsigned other = t ^ gap;
      if (other < t || (keys[t] > keys[other]) != ((t & run) == 0)) continue;
      float swapped = keys[t];
      keys[t] = keys[other];
      keys[other] = swapped;
    }
  }
  __syncthreads();
  out[t] = keys[t];
}

extern "C" __global__ void radixSort(const unsigned char *in, unsigned char *out) {
  __shared__ unsigned char keys[BLOCK];
  unsigned char key = in[threadIdx.x];
  for (int bit = 0; bit < 8; bit++) {
    int one = key >> bit & 1, ones;
    int onesBefore = sumBefore(one, &ones);
    keys[one ? BLOCK - ones + onesBefore : threadIdx.x - onesBefore] = key;
    __syncthreads();
    key = keys[threadIdx.x];
  }
  out[threadIdx.x] = key;
}

extern "C" __global__ void insertionSortInLocalArray(const short *in, short *out) {
  constexpr int LENGTH = 12;
  short sorted[LENGTH];
  for (int i = 0; i < LENGTH; i++) {
    short key = in[threadInGrid() * LENGTH + i];
    int at = i;
    for (; at > 0 && sorted[at - 1] > key; at--) sorted[at] = sorted[at - 1];
    sorted[at] = key;
  }
  for (int i = 0; i < LENGTH; i++) out[threadInGrid() * LENGTH + i] = sorted[i];
}
