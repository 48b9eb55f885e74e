#include "common.cuh"

__device__ u32 revision = 6;

// Its local array and launch bound give it attributes to report.
extern "C" __global__ void __launch_bounds__(512) worker(volatile u32 *mailbox, u32 slot) {
  volatile u32 history[32];
  for (u32 i = 0; i < 32; i++) history[(i + slot) % 32] = slot * 1000 + i;
  if (threadId() != 0 || !awaitNonZero(mailbox)) return;
  mailbox[0x100 / 4] = history[slot % 32] + gridDim.x * 10 + blockDim.x / 32;
}
