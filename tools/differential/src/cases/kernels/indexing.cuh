#pragma once

constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int threadInGrid() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int threadsInGrid() { return gridDim.x * blockDim.x; }
__device__ inline int laneInWarp() { return threadIdx.x % 32; }
