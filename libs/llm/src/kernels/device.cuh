// What every kernel shares: small types, float16 conversions, reductions and launch order.
#pragma once

#define DEVICE __device__ __forceinline__

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

#define NEGATIVE_INFINITY __int_as_float(0xff800000)

extern __shared__ __align__(128) u8 shared[];

// Programmatic dependent launch needs sm_90, so the loader uncomments these there. A kernel may
// read weights and the batch before `awaitInputs`, and nothing else. Some block of every kernel
// must call it, or the next kernel would not wait for those before this one.
DEVICE void startNextKernel() { asm volatile("// sm_90: griddepcontrol.launch_dependents;"); }
DEVICE void awaitInputs() { asm volatile("// sm_90: griddepcontrol.wait;" ::: "memory"); }

DEVICE float fromHalf(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

DEVICE u16 toHalf(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

DEVICE u32 toHalves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 bits;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
  return bits;
#else
  return toHalf(low) | u32(toHalf(high)) << 16;
#endif
}

DEVICE float2 fromHalves(u32 bits) { return {fromHalf(bits), fromHalf(bits >> 16)}; }

DEVICE float power2(float exponent) {
  float value;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(exponent));
  return value;
}

constexpr float LOG2_E = 1.44269504f;

struct Sum {
  template <class T> DEVICE T operator()(T a, T b) const { return a + b; }
};
struct Largest {
  template <class T> DEVICE T operator()(T a, T b) const { return a > b ? a : b; }
};

/** Combines the values of each `LANES` neighbouring lanes, and gives all of them the result. */
template <int LANES = 32, class T, class Combine> DEVICE T acrossWarp(T value, Combine combine) {
#pragma unroll
  for (int lane = 1; lane < LANES; lane *= 2)
    value = combine(value, __shfl_xor_sync(~0u, value, lane));
  return value;
}

/** The same for a block. Zero must be neutral for `combine`. */
template <class T, class Combine> DEVICE T acrossBlock(T value, Combine combine) {
  __shared__ T ofWarps[32];
  const u32 lane = threadIdx.x % 32;
  value = acrossWarp(value, combine);
  __syncthreads();
  if (lane == 0) ofWarps[threadIdx.x / 32] = value;
  __syncthreads();
  return acrossWarp(lane < blockDim.x / 32 ? ofWarps[lane] : T(0), combine);
}

enum Activation { NO_ACTIVATION, SILU, GELU_TANH };

/** Both activations are the gate times a logistic function. */
DEVICE float gated(int activation, float gate, float up) {
  const float x = activation == SILU ? gate : gate * (1.59576912f + 0.07135481f * gate * gate);
  return __fdividef(gate, 1 + power2(-LOG2_E * x)) * up;
}
