#include "common.cuh"
#include <cooperative_groups.h>

KERNEL lastBlockSums(u32 *total, volatile u32 *partials, u32 *finished, const u32 *in, u32 each) {
  u32 sum = 0;
  for (u32 i = 0; i < each; i++) sum += in[blockIdx.x * each + i];
  partials[blockIdx.x] = sum;
  __threadfence();
  if (atomicAdd(finished, 1) != gridDim.x - 1) return;
  __threadfence();
  for (u32 block = 0; block < gridDim.x; block++) *total += partials[block];
}

// A block waits only for one with an earlier ticket, which has therefore started.
KERNEL chain(volatile u32 *links, volatile u32 *ready, u32 *tickets, const u32 *in) {
  u32 ticket = atomicAdd(tickets, 1), earlier = 0;
  if (ticket > 0) {
    if (!awaitNonZero(ready + ticket - 1)) return;
    __threadfence();
    earlier = links[ticket - 1];
  }
  links[ticket] = mix(earlier + in[ticket]);
  __threadfence();
  ready[ticket] = 1;
}

KERNEL drainQueue(u32 *data, u32 *next, u32 items) {
  __shared__ u32 item;
  for (;;) {
    if (threadIdx.x == 0) item = atomicAdd(next, 1);
    __syncthreads();
    u32 mine = item;
    __syncthreads();
    if (mine >= items) return;
    u32 *word = data + mine * blockDim.x + threadIdx.x;
    *word = mix(*word);
  }
}

// Each round, every thread takes a value that another block wrote in the round before.
KERNEL rotateGrid(volatile u32 *data, u32 rounds) {
  cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  for (u32 round = 0; round < rounds; round++) {
    u32 value = data[(threadId() + blockDim.x + 1) % threadCount()];
    grid.sync();
    data[threadId()] = mix(value + round);
    grid.sync();
  }
}
