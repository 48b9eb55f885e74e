// @target sm_90
#include <cuda.h>

// Copies the 4 by 8 tile at a row and a column through shared memory. It runs as one thread.
extern "C" __global__ void readTile(const __grid_constant__ CUtensorMap map, int row, int column,
                                    float *out) {
  __shared__ alignas(128) float tile[32];
  __shared__ alignas(8) uint64_t barrier;
  unsigned to = __cvta_generic_to_shared(tile), done = __cvta_generic_to_shared(&barrier);
  asm volatile(
      "mbarrier.init.shared.b64 [%1], 1;\n"
      "fence.proxy.async;\n"
      "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 128;\n"
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%2, {%3, %4}], [%1];" ::"r"(to), "r"(done), "l"(&map), "r"(column), "r"(row)
      : "memory");
  int arrived = 0;
  for (int tries = 0; !arrived && tries < 1000; tries++) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.s32 %0, 1, 0, p; }"
                 : "=r"(arrived) : "r"(done) : "memory");
  }
  for (int i = 0; arrived && i < 32; i++) out[i] = tile[i];
}
