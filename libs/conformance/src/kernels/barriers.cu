#include "common.cuh"

extern __shared__ u32 tile[];

KERNEL treeSum(u32 *sums, const u32 *in) {
  u32 t = threadIdx.x;
  tile[t] = in[threadId()];
  for (u32 half = 512; half > 0; half /= 2) {
    __syncthreads();
    if (t < half && t + half < blockDim.x) tile[t] += tile[t + half];
  }
  if (t == 0) sums[blockIdx.x] = tile[0];
}

inline __device__ u32 inclusiveScan(u32 value) {
  u32 t = threadIdx.x;
  for (u32 reach = 1; reach < blockDim.x; reach *= 2) {
    tile[t] = value;
    __syncthreads();
    if (t >= reach) value += tile[t - reach];
    __syncthreads();
  }
  return value;
}

KERNEL scanBlocks(u32 *data, u32 *totals, u32 n) {
  u32 i = threadId(), sum = inclusiveScan(i < n ? data[i] : 0);
  if (i < n) data[i] = sum;
  if (totals && threadIdx.x == blockDim.x - 1) totals[blockIdx.x] = sum;
}

KERNEL addEarlierBlocks(u32 *data, const u32 *scannedTotals, u32 n) {
  if (blockIdx.x > 0 && threadId() < n) data[threadId()] += scannedTotals[blockIdx.x - 1];
}

// Sums up a tree and back down it, so that a different set of threads works between each two barriers.
KERNEL sweepScan(u32 *data) {
  u32 t = threadIdx.x, n = blockDim.x;
  tile[t] = data[t];
  for (u32 span = 2; span <= n; span *= 2) {
    __syncthreads();
    if ((t + 1) % span == 0) tile[t] += tile[t - span / 2];
  }
  if (t == n - 1) tile[t] = 0;
  for (u32 span = n; span > 1; span /= 2) {
    __syncthreads();
    if ((t + 1) % span == 0) {
      u32 left = tile[t - span / 2];
      tile[t - span / 2] = tile[t];
      tile[t] += left;
    }
  }
  __syncthreads();
  data[t] = tile[t];
}

KERNEL keepOdd(u32 *out, const u32 *in) {
  u32 value = in[threadIdx.x], place = inclusiveScan(value & 1);
  if (value & 1) out[place - 1] = value;
}

KERNEL bitonicSort(u32 *data) {
  u32 t = threadIdx.x, value = data[threadId()];
  for (u32 run = 2; run <= blockDim.x; run *= 2) {
    for (u32 reach = run / 2; reach > 0; reach /= 2) {
      tile[t] = value;
      __syncthreads();
      u32 other = tile[t ^ reach];
      value = !(t & run) == !(t & reach) ? min(value, other) : max(value, other);
      __syncthreads();
    }
  }
  data[threadId()] = value;
}

KERNEL vote(u32 *out, const u32 *flags) {
  u32 flag = flags[threadId()];
  u32 count = __syncthreads_count(flag), all = __syncthreads_and(flag), any = __syncthreads_or(flag);
  out[threadId()] = count << 2 | (all != 0) << 1 | (any != 0);
}

// A different warp is late for each round's barrier.
KERNEL passAround(u32 *data, u32 rounds, u32 delay) {
  u32 t = threadIdx.x, value = data[t];
  for (u32 round = 0; round < rounds; round++) {
    u32 work = t / 32 == round % (blockDim.x / 32) ? delay : 1;
    for (u32 i = 0; i < work; i++) value = mix(value);
    tile[t] = value;
    __syncthreads();
    value = tile[(t + 37) % blockDim.x];
    __syncthreads();
  }
  data[t] = value;
}

// The second warp feeds the first through one buffer. Barrier 1 means full, and 2 empty.
KERNEL handOver(u32 *out, const u32 *in, u32 batches) {
  volatile u32 *buffer = tile;
  u32 lane = threadIdx.x % 32;
  for (u32 batch = 0; batch < batches; batch++) {
    if (threadIdx.x >= 32) {
      buffer[lane] = in[32 * batch + lane];
      asm volatile("bar.arrive 1, 64;" ::: "memory");
      asm volatile("bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[32 * batch + lane] = buffer[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}
