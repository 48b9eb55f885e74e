#include "common.cuh"

// Each kernel writes a row of n results for each operation, on the low bits of 64-bit operands.
#define ROWS(name, T, ...)                                    \
  KERNEL name(u64 *out, const u64 *as, const u64 *bs, u32 n) { \
    EACH_INDEX(i, n) {                                        \
      [[maybe_unused]] T a = as[i], b = bs[i];                \
      const T results[] = {__VA_ARGS__};                      \
      for (u32 row = 0; row < sizeof results / sizeof(T); row++) out[row * n + i] = results[row]; \
    }                                                         \
  }

// C++ leaves long shifts undefined, where PTX clamps them.
#define INSTRUCTION(name, text)                              \
  inline __device__ u32 name(u32 a, u32 b) {                 \
    asm(text " %0, %1, %2;" : "=r"(a) : "r"(a), "r"(b));     \
    return a;                                                \
  }

INSTRUCTION(shiftLeft, "shl.b32")
INSTRUCTION(shiftRight, "shr.u32")
INSTRUCTION(shiftRightSigned, "shr.s32")
INSTRUCTION(addSaturating, "add.sat.s32")
INSTRUCTION(subtractSaturating, "sub.sat.s32")

// The high half of a:b + b:a, as 128-bit numbers.
inline __device__ u64 addWithCarry(u64 a, u64 b) {
  u64 high;
  asm("{ .reg .u64 low; add.cc.u64 low, %1, %2; addc.u64 %0, %2, %1; }" : "=l"(high) : "l"(a), "l"(b));
  return high;
}

ROWS(wrap32, u32, a + b, a - b, a * b, -a)
ROWS(wrap64, u64, a + b, a - b, a * b, -a, addWithCarry(a, b))
ROWS(high32, u32, __umulhi(a, b), (u32)__mulhi(a, b))
ROWS(high64, u64, __umul64hi(a, b), (u64)__mul64hi(a, b))
ROWS(divide32, u32, a / b, a % b, (u32)((int)a / (int)b), (u32)((int)a % (int)b))
ROWS(divide64, u64, a / b, a % b, (u64)((i64)a / (i64)b), (u64)((i64)a % (i64)b))
ROWS(shift32, u32, shiftLeft(a, b), shiftRight(a, b), shiftRightSigned(a, b), __funnelshift_l(a, ~a, b))
ROWS(shift64, u64, a << b % 64, a >> b % 64, (u64)((i64)a >> b % 64))
ROWS(order32, u32, min(a, b), (u32)min((int)a, (int)b), a < b, (int)a < (int)b)
ROWS(order64, u64, min(a, b), (u64)min((i64)a, (i64)b), a < b, (i64)a < (i64)b)
ROWS(count32, u32, (u32)__popc(a), (u32)__clz(a), (u32)__ffs(a), __brev(a))
ROWS(count64, u64, (u64)__popcll(a), (u64)__clzll(a), (u64)__ffsll(a), __brevll(a))
ROWS(saturate32, u32, addSaturating(a, b), subtractSaturating(a, b))
