#include "common.cuh"

KERNEL takeTickets(u32 *tickets, u32 *counter) { tickets[threadId()] = atomicAdd(counter, 1); }

KERNEL addLongs(u64 *total, const u64 *in) { atomicAdd(total, in[threadId()]); }

KERNEL addReals(float *single, double *wide, const u32 *in) {
  atomicAdd(single, (float)in[threadId()]);
  atomicAdd(wide, in[threadId()] + 0x1p-20);
}

KERNEL extremes(int *signeds, u32 *unsigneds, i64 *longs, const i64 *in) {
  i64 value = in[threadId()];
  atomicMin(signeds, (int)value);
  atomicMax(signeds + 1, (int)value);
  atomicMin(unsigneds, (u32)value);
  atomicMax(unsigneds + 1, (u32)value);
  atomicMin(longs, value);
  atomicMax(longs + 1, value);
}

// Each thread has a bit of its own, in a word that it shares with threads of 31 other blocks.
KERNEL flipBits(u32 *set, u32 *cleared, u32 *flipped, const u32 *chosen) {
  if (!chosen[threadId()]) return;
  atomicOr(set + threadIdx.x, 1 << blockIdx.x);
  atomicAnd(cleared + threadIdx.x, ~(1 << blockIdx.x));
  atomicXor(flipped + threadIdx.x, 1 << blockIdx.x);
}

KERNEL wrapAround(u32 *counters, u32 limit) {
  atomicInc(counters, limit);
  atomicDec(counters + 1, limit);
}

KERNEL exchange(u32 *taken, u32 *slot) { taken[threadId()] = atomicExch(slot, threadId() + 1); }

template <typename T> __device__ void multiplyAtomically(T *product, T factor) {
  T seen = *(volatile T *)product, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(product, assumed, (T)((u64)assumed * factor));
  } while (seen != assumed);
}

// Factors are odd, so that no product loses an update by becoming zero.
KERNEL multiply(u64 *wide, u16 *halves, const u64 *in) {
  u64 factor = in[threadId()] | 1;
  multiplyAtomically<u64>(wide, factor);
  multiplyAtomically<u16>(halves + threadId() % 2, factor);
}

KERNEL histogram(u32 *bins, const u32 *keys, u32 n) {
  __shared__ u32 partial[64];
  if (threadIdx.x < 64) partial[threadIdx.x] = 0;
  __syncthreads();
  EACH_INDEX(i, n) atomicAdd(partial + keys[i], 1);
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(bins + threadIdx.x, partial[threadIdx.x]);
}

KERNEL addUnderLock(volatile u32 *total, u32 *lock, const u32 *in) {
  for (u64 start = nanoseconds(); nanoseconds() - start < PATIENCE_NS; __nanosleep(100)) {
    if (atomicCAS(lock, 0, 1) != 0) continue;
    __threadfence();
    *total = *total + in[threadId()];
    __threadfence();
    atomicExch(lock, 0);
    return;
  }
}
