#include "common.cuh"

// Indexing by data keeps the array out of registers. The barrier makes all threads' arrays live at once.
template <u32 N> __device__ void walk(u32 *data) {
  u32 array[N], x = data[threadId()];
#pragma unroll 1
  for (u32 i = 0; i < N; i++) array[i] = mix(x + i);
  __syncthreads();
#pragma unroll 1
  for (u32 hop = 0; hop < 64; hop++) x = mix(x + array[x % N]++);
  data[threadId()] = x;
}

KERNEL walkSmall(u32 *data) { walk<32>(data); }
KERNEL walkLarge(u32 *data) { walk<1024>(data); }

KERNEL sortBytes(u8 *data) {
  u8 sorted[24], *mine = data + 24 * threadId();
#pragma unroll 1
  for (int i = 0; i < 24; i++) {
    int at = i;
    for (; at > 0 && sorted[at - 1] > mine[i]; at--) sorted[at] = sorted[at - 1];
    sorted[at] = mine[i];
  }
  for (int i = 0; i < 24; i++) mine[i] = sorted[i];
}

__device__ __noinline__ u32 descend(u32 x, u32 depth) {
  volatile u32 kept = mix(x);
  return depth == 0 ? x : mix(descend(kept + depth, depth - 1)) ^ kept;
}

KERNEL recurse(u32 *data) { data[threadId()] = descend(data[threadId()], threadIdx.x % 20); }

__device__ __noinline__ void stir(u32 *anywhere) { *anywhere = mix(*anywhere); }

// One function is handed local, shared and global addresses, by different lanes of a warp.
KERNEL genericPointers(u32 *data) {
  __shared__ u32 tile[96];
  u32 *global = data + threadId(), *shared = tile + threadIdx.x, local = *global + 1;
  *shared = *global + 2;
  stir(threadIdx.x % 3 == 0 ? global : threadIdx.x % 3 == 1 ? &local : shared);
  *global ^= 3 * local + 5 * *shared;
}

// Keeps 48 values live, which is more than a capped kernel has registers for.
KERNEL manyLiveValues(u32 *data, u32 rounds) {
  u32 v[48], sum = 0;
#pragma unroll
  for (u32 i = 0; i < 48; i++) v[i] = data[threadId()] + i;
#pragma unroll 1
  for (u32 round = 0; round < rounds; round++) {
#pragma unroll
    for (u32 i = 0; i < 48; i++) v[i] = v[i] * 5 ^ v[(i + 7) % 48] >> 3;
  }
#pragma unroll
  for (u32 i = 0; i < 48; i++) sum = sum * 31 + v[i];
  data[threadId()] = sum;
}
