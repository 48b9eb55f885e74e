// @target sm_90
#include "indexing.cuh"
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;

constexpr int BLOCK = 64;

extern "C" __global__ void doubleBufferedCopies(const uint4 *in, unsigned *out, int tiles) {
  __shared__ uint4 stages[2][BLOCK];
  unsigned hash = 0;
  for (int tile = 0; tile <= tiles; tile++) {
    if (tile < tiles)
      __pipeline_memcpy_async(&stages[tile % 2][threadIdx.x], &in[tile * BLOCK + threadIdx.x], 16);
    __pipeline_commit();
    if (tile == 0) continue;
    __pipeline_wait_prior(1);
    __syncthreads();
    uint4 opposite = stages[(tile - 1) % 2][BLOCK - 1 - threadIdx.x];
    hash = hash * 31 + (opposite.x ^ opposite.y) + (opposite.z ^ opposite.w);
    __syncthreads();
  }
  out[threadIdx.x] = hash;
}

extern "C" __global__ void mixAcrossGrid(const unsigned *in, unsigned *out) {
  cg::grid_group grid = cg::this_grid();
  unsigned i = grid.thread_rank(), value = in[i];
  for (int round = 0; round < 3; round++) {
    out[i] = value;
    grid.sync();
    value = value * 3 + out[(i + BLOCK + 5) % grid.size()];
    grid.sync();
  }
  out[i] = value;
}

extern "C" __global__ void rotateWithinCluster(const unsigned *in, unsigned *out) {
  __shared__ unsigned values[BLOCK];
  cg::cluster_group cluster = cg::this_cluster();
  values[threadIdx.x] = in[threadInGrid()];
  cluster.sync();
  unsigned *next = cluster.map_shared_rank(values, (cluster.block_rank() + 1) % cluster.num_blocks());
  out[threadInGrid()] = next[threadIdx.x] + cluster.thread_rank();
  cluster.sync();
}

extern "C" __global__ void __cluster_dims__(2, 1, 1)
    clusterHistogram(const unsigned char *in, unsigned *out) {
  __shared__ unsigned bins[BLOCK];
  cg::cluster_group cluster = cg::this_cluster();
  bins[threadIdx.x] = 0;
  cluster.sync();
  int bin = in[threadInGrid()] % (2 * BLOCK);
  atomicAdd(cluster.map_shared_rank(bins, bin / BLOCK) + bin % BLOCK, 1);
  cluster.sync();
  out[threadInGrid()] = bins[threadIdx.x];
}

extern "C" __global__ void tilesOfEight(const short *in, int *out) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int value = in[threadInGrid()];
  int sum = cg::reduce(tile, value, cg::plus<int>());
  out[threadInGrid()] = sum + tile.shfl(value, 3) * 7 + tile.ballot(value < 0);
}

// Lanes of one warp compete for the lock, so its holder must run while the others spin.
extern "C" __global__ void spinLock(const unsigned *in, volatile unsigned *out) {
  unsigned *lock = const_cast<unsigned *>(out);
  while (atomicCAS(lock, 0, 1) != 0) __nanosleep(20);
  __threadfence();
  out[1] = out[1] + in[threadInGrid()];
  __threadfence();
  atomicExch(lock, 0);
}
