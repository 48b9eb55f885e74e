#include "common.cuh"

inline __device__ u32 rankInBlock() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

// Adds rather than stores, so that a thread that runs twice shows as well as one that never does.
KERNEL coordinates(u32 *out) {
  u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  u32 *mine = out + 3 * (block * blockDim.x * blockDim.y * blockDim.z + rankInBlock());
  atomicAdd(mine, 1u << 31 | threadIdx.z << 20 | threadIdx.y << 10 | threadIdx.x);
  mine[1] = blockIdx.x;
  mine[2] = blockIdx.z << 16 | blockIdx.y;
}

KERNEL extents(u32 *out) {
  u32 values[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
  for (u32 i = 0; i < 6; i++) out[i] = values[i];
}

KERNEL lanes(u32 *out) {
  u32 lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  out[rankInBlock()] = lane;
}

struct Padded {
  signed char tag;
  double scale;
  short steps[3];
};

KERNEL mixedArguments(double *out, u8 a, double b, short c, Padded d, float e, i64 f) {
  double values[] = {(double)a,          b, (double)c, (double)d.tag, d.scale, (double)d.steps[0],
                     (double)d.steps[2], e, (double)f};
  for (u32 i = 0; i < 9; i++) out[i] = values[i];
}

struct Table {
  u32 words[1022];
};

KERNEL largeArgument(u32 *out, const __grid_constant__ Table table) {
  EACH_INDEX(i, 1022) out[i] = table.words[i];
}
