// @target sm_80
// Each kernel is correct unless `bug` is set. All run as 4 blocks of 64 threads. `in` is filled,
// `out` is zeroed, and nothing has written `fresh`.
#define KERNEL(name) \
  extern "C" __global__ void name(const unsigned *in, unsigned *out, unsigned *fresh, int bug)

constexpr int BLOCK = 64, BLOCKS = 4;
#define T threadIdx.x
#define I (blockIdx.x * BLOCK + T)

KERNEL(barrierBeforeRead) {
  __shared__ unsigned tile[BLOCK];
  tile[T] = 0;
  __syncthreads();
  tile[T] = in[I];
  if (!bug) __syncthreads();
  out[I] = tile[BLOCK - 1 - T];
}

KERNEL(barrierBeforeReuse) {
  __shared__ unsigned tile[BLOCK];
  for (int round = 0; round < 2; round++) {
    tile[T] = in[I] + round;
    __syncthreads();
    out[I] += tile[T ^ 32];
    if (!bug) __syncthreads();
  }
}

KERNEL(barrierBeforeAtomics) {
  __shared__ unsigned bins[4];
  if (T < 4) bins[T] = 0;
  if (!bug) __syncthreads();
  atomicAdd(&bins[T % 4], in[I]);
  __syncthreads();
  out[I] = bins[T % 4];
}

KERNEL(warpBarrier) {
  __shared__ unsigned tile[BLOCK];
  tile[T] = 0;
  __syncthreads();
  tile[T] = in[I];
  if (!bug) __syncwarp();
  out[I] = tile[T ^ 1];
}

KERNEL(waitForCopy) {
  __shared__ unsigned tile[BLOCK];
  const unsigned place = __cvta_generic_to_shared(&tile[T]);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(place), "l"(&in[I]) : "memory");
  if (!bug) asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
  out[I] = tile[T ^ 32] + 1;
}

KERNEL(atomicSum) {
  if (bug) out[0] += in[I];
  else atomicAdd(out, in[I]);
}

KERNEL(fenceBeforeCounter) {
  if (T != 0) return;
  out[1 + blockIdx.x] = in[I];
  if (!bug) __threadfence();
  if (atomicAdd(out, 1) != BLOCKS - 1) return;
  for (int block = 0; block < BLOCKS; block++) out[100] += out[1 + block];
}

KERNEL(shiftInPlace) {
  out[I] = in[I];
  if (bug) out[I] += out[(I + BLOCK) % (BLOCKS * BLOCK)];
}

KERNEL(accumulatorZeroed) {
  if (!bug) fresh[I] = 0;
  atomicAdd(&fresh[I], in[I]);
}

KERNEL(tileFilled) {
  __shared__ unsigned tile[BLOCK];
  if (!bug || T < 40) tile[T] = in[I];
  __syncthreads();
  out[I] = 3 * tile[T ^ 32];
}

/** Only the first word of each four is written. The rest is copied, and used only with the bug. */
KERNEL(paddingUnused) {
  __shared__ uint4 tile[BLOCK];
  fresh[4 * I] = in[I];
  __syncthreads();
  tile[T] = reinterpret_cast<const uint4 *>(fresh)[I ^ 1];
  __syncthreads();
  out[I] = 3 * reinterpret_cast<const unsigned *>(tile)[4 * (T ^ 32) + bug];
}
