// @target sm_90
extern "C" __global__ void clusterRanks(unsigned *out) {
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  out[blockIdx.x] = rank;
}
