// @target sm_90
#include "common.cuh"
#include <cooperative_groups.h>

KERNEL readNeighbour(u32 *data) {
  __shared__ u32 tile[64];
  cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
  tile[threadIdx.x] = data[threadId()];
  cluster.sync();
  u32 neighbour = (cluster.block_rank() + 1) % cluster.num_blocks();
  data[threadId()] = cluster.map_shared_rank(tile, neighbour)[threadIdx.x];
  cluster.sync();
}
