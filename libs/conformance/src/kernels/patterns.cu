#include "common.cuh"

// Word i holds `base`, with its own address or a hash of that folded in as the masks say.
struct Pattern {
  u32 base, addressMask, hashMask;
};

inline __device__ u32 wordOf(Pattern pattern, u64 i) {
  u32 address = i + (i >> 32) * 0x9e3779b1;
  return pattern.base ^ (address & pattern.addressMask) ^ (mix(address) & pattern.hashMask);
}

#define EACH_WORD(i, n) for (u64 i = threadId(); i < (n); i += threadCount())

KERNEL writePattern(u32 *memory, u64 n, Pattern pattern) {
  EACH_WORD(i, n) memory[i] = wordOf(pattern, i);
}

// Findings are how many words were right, the first that was not, and all the bits that were wrong.
// With `invert`, it goes from the top down and leaves each word's complement behind.
KERNEL checkPattern(u64 *findings, u32 *memory, u64 n, Pattern pattern, bool invert) {
  u64 right = 0, first = ~0ull, bits = 0;
  EACH_WORD(visit, n) {
    u64 i = invert ? n - 1 - visit : visit;
    u32 expected = wordOf(pattern, i), wrong = memory[i] ^ expected;
    if (invert) memory[i] = ~expected;
    if (wrong) first = min(first, i);
    right += !wrong;
    bits |= wrong;
  }
  atomicAdd(findings, right);
  if (!bits) return;
  atomicMin(findings + 1, first);
  atomicOr(findings + 2, bits);
}
