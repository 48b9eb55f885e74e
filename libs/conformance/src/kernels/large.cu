#include "common.cuh"

KERNEL poke(u32 *base, const i64 *indices, const u32 *values, u32 n) {
  EACH_INDEX(i, n) base[indices[i]] = values[i];
}

KERNEL peek(u32 *out, const u32 *base, const i64 *indices, u32 n) {
  EACH_INDEX(i, n) out[i] = base[indices[i]];
}

// The index fits in 32 bits, but the offset that it is scaled to does not.
KERNEL addAtScaledIndex(u64 *base, const u32 *indices, u32 n) {
  EACH_INDEX(i, n) atomicAdd(base + indices[i], i + 1);
}

inline __device__ u8 stamp(u64 offset) { return mix(offset) + (offset >> 32); }

KERNEL stampBytes(u8 *base, u64 bytes, u64 stride) {
  for (u64 at = threadId() * stride; at < bytes; at += threadCount() * stride) base[at] = stamp(at);
}

KERNEL countStamps(u64 *count, const u8 *base, u64 bytes, u64 stride) {
  u64 right = 0;
  for (u64 at = threadId() * stride; at < bytes; at += threadCount() * stride) {
    right += base[at] == stamp(at);
  }
  atomicAdd(count, right);
}
