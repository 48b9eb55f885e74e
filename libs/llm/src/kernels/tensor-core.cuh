// The sm_80 instructions that the tuned kernels are built from.
#pragma once
#include "device.cuh"

/** sums (16 x 8) += a (16 x 16) * b (16 x 8), with float16 operands, across a warp. */
DEVICE void mma(float (&sums)[4], uint4 a, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

/** Shared memory is named by offsets into `shared`. */
template <class T> DEVICE T &inShared(u32 offset) { return *reinterpret_cast<T *>(shared + offset); }
DEVICE u32 sharedAddress(u32 offset) { return u32(__cvta_generic_to_shared(shared)) + offset; }

DEVICE void copy16(u32 offset, const void *source) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(sharedAddress(offset)),
               "l"(__cvta_generic_to_global(source)) : "memory");
}

/** Reads only the first `bytes`, and fills the rest of the 16 with zeros. */
DEVICE void copy16(u32 offset, const void *source, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(offset)),
               "l"(__cvta_generic_to_global(source)), "r"(bytes) : "memory");
}

/** For what a step reads once. It leaves the L2 cache first, which keeps keys, activations and code there. */
DEVICE void copy16Once(u32 offset, const void *source) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(sharedAddress(offset)),
               "l"(__cvta_generic_to_global(source)), "l"(policy) : "memory");
}

/** Through the L1 cache, for what the other blocks of an SM read too. */
DEVICE void copy16Cached(u32 offset, const void *source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(sharedAddress(offset)),
               "l"(__cvta_generic_to_global(source)) : "memory");
}

DEVICE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/** Waits for all of this thread's commits but the latest `PENDING`. */
template <int PENDING> DEVICE void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/** Four 8 x 8 matrices of float16. Each lane names one row. */
template <bool TRANSPOSED> DEVICE uint4 loadMatrices(u32 offset) {
  uint4 m;
#define LOAD_MATRICES(form)                                                            \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(sharedAddress(offset)) : "memory")
  if (TRANSPOSED) LOAD_MATRICES(".trans");
  else LOAD_MATRICES("");
  return m;
}
