#include "common.cuh"
#include <cuda_fp16.h>

// Each kernel here writes a row of n results for each operation.
template <typename T, u32 N> __device__ void column(T *out, u32 i, u32 n, const T (&results)[N]) {
#pragma unroll
  for (u32 row = 0; row < N; row++) out[row * n + i] = results[row];
}

#define ROWS(name, Out, In, ...)                                       \
  KERNEL name(Out *out, const In *as, const In *bs, const In *cs, u32 n) { \
    EACH_INDEX(i, n) {                                                 \
      [[maybe_unused]] In a = as[i], b = bs[i], c = cs[i];             \
      const Out results[] = {__VA_ARGS__};                             \
      column(out, i, n, results);                                      \
    }                                                                  \
  }

#define MODES(operation, ...) \
  operation##_rn(__VA_ARGS__), operation##_rz(__VA_ARGS__), operation##_ru(__VA_ARGS__), operation##_rd(__VA_ARGS__)

ROWS(arithmetic_f32, float, float, __fadd_rn(a, b), __fsub_rn(a, b), __fmul_rn(a, b),
     __fdiv_rn(a, b), __fsqrt_rn(a), fminf(a, b), fmaxf(a, b))
ROWS(arithmetic_f64, double, double, __dadd_rn(a, b), __dsub_rn(a, b), __dmul_rn(a, b),
     __ddiv_rn(a, b), __dsqrt_rn(a), fmin(a, b), fmax(a, b))

ROWS(rounding_f32, float, float, MODES(__fadd, a, b), MODES(__fmul, a, b), MODES(__fdiv, a, b))
ROWS(rounding_f64, double, double, MODES(__dadd, a, b), MODES(__dmul, a, b), MODES(__ddiv, a, b))

ROWS(fused_f32, float, float, __fmaf_rn(a, b, c))
ROWS(fused_f64, double, double, __fma_rn(a, b, c))

ROWS(compare, float, float, (float)(a < b), (float)(a <= b), (float)(a == b), (float)(a != b),
     (float)!(a >= b))
ROWS(toWhole, float, float, rintf(a), truncf(a), ceilf(a), floorf(a))
ROWS(toInteger, double, float, (double)__float2int_rn(a), (double)__float2int_rz(a),
     (double)__float2uint_rz(a))
ROWS(fromInteger, float, i64, MODES(__ll2float, a))
ROWS(toSingle, float, double, MODES(__double2float, a))
ROWS(toHalf, __half, float, MODES(__float2half, a))
ROWS(fromHalf, float, __half, __half2float(a))
ROWS(approximate, float, float, __sinf(a), __cosf(a), __expf(a), __log2f(b), rsqrtf(b))

// The logistic map doubles any error at each step.
KERNEL chaos(float *data, u32 n, u32 steps) {
  EACH_INDEX(i, n) {
    float x = data[i];
    for (u32 step = 0; step < steps; step++) x = __fmul_rn(__fmul_rn(3.875f, x), __fsub_rn(1, x));
    data[i] = x;
  }
}

KERNEL orderedSum(float *sums, const float *in) {
  __shared__ float tile[256];
  u32 t = threadIdx.x;
  tile[t] = in[threadId()];
  for (u32 half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) tile[t] += tile[t + half];
  }
  if (t == 0) sums[blockIdx.x] = tile[0];
}

KERNEL transcendental(float *out, const float *in, u32 n) {
  EACH_INDEX(i, n) out[i] = __sinf(in[i]) + __expf(in[i]) * rsqrtf(2 + in[i]);
}
