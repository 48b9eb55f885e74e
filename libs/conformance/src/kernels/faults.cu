#include "common.cuh"

KERNEL writeTo(u32 *address) { *address = 1; }

KERNEL trapIf(u32 condition) {
  if (condition) __trap();
}

KERNEL assertZero(u32 value) { assert(value == 0); }
