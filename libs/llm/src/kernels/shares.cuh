// A product's output, as the kernel after it reads it.
#pragma once
#include "device.cuh"

/** A product's float32 output: [share][token][stride]. */
struct Shares {
  const float *values;
  int count, tokens, stride;

  template <int N> DEVICE void sum(int token, int column, float (&out)[N]) const {
    struct __align__(4 * N) Run { float values[N]; };
    for (int i = 0; i < N; i++) out[i] = 0;
#pragma unroll 4
    for (int share = 0; share < count; share++) {
      const Run run = *reinterpret_cast<const Run *>(values + u32((share * tokens + token) * stride + column));
      for (int i = 0; i < N; i++) out[i] += run.values[i];
    }
  }
};
