// @target sm_90
#include "indexing.cuh"
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

extern "C" __global__ void halfPairArithmetic(const __half2 *x, const __half2 *y, __half2 *out) {
  int i = threadInGrid();
  __half2 sum = __hfma2(x[i], __float2half2_rn(1.7f), y[i]);
  out[i] = __hmax2(__hmul2_rn(sum, __hgt2(x[i], y[i])), __hneg2(__habs2(__lowhigh2highlow(sum))));
}

extern "C" __global__ void halfMatrixVector(const __half *matrix, const __half *x, __half *out,
                                            int width) {
  int row = threadInGrid() / 32;
  __half sum = __float2half(0);
  for (int i = laneInWarp(); i < width; i += 32) sum = __hfma(matrix[row * width + i], x[i], sum);
  for (int mask = 16; mask > 0; mask /= 2) sum = __hadd(sum, __shfl_xor_sync(ALL_LANES, sum, mask));
  if (laneInWarp() == 0) out[row] = sum;
}

extern "C" __global__ void bfloatResidual(const __nv_bfloat162 *x, const float2 *update,
                                          __nv_bfloat162 *out) {
  int i = threadInGrid();
  __nv_bfloat162 rounded = __floats2bfloat162_rn(update[i].x, update[i].y);
  __nv_bfloat162 sum = __hfma2_relu(x[i], rounded, x[i]);
  out[i] = __halves2bfloat162(sum.y, __float2bfloat16_rz(__bfloat162float(sum.x) / 3));
}

extern "C" __global__ void fp8RoundTrip(const float *in, unsigned char *codes, float *out) {
  int i = threadInGrid();
  float x = ldexpf(in[i], i % 32 - 16);
  __nv_fp8_e4m3 narrow(x);
  __nv_fp8_e5m2 wide(x);
  codes[2 * i] = narrow.__x;
  codes[2 * i + 1] = wide.__x;
  out[i] = float(narrow) - float(wide);
}

// Blocks of 32 four-bit weights that share a scale.
extern "C" __global__ void dequantiseFourBit(const __half *scales, const unsigned char *nibbles,
                                             __half *out) {
  int block = threadInGrid() / 16, j = threadInGrid() % 16;
  float scale = __half2float(scales[block]);
  unsigned char both = nibbles[threadInGrid()];
  out[block * 32 + j] = __float2half(((both & 15) - 8) * scale);
  out[block * 32 + j + 16] = __float2half(((both >> 4) - 8) * scale);
}

struct SixBitBlock {
  unsigned char low[16], high[8];
  signed char scales[2];
};

extern "C" __global__ void dequantiseSixBit(const SixBitBlock *blocks, float *out) {
  SixBitBlock block = blocks[threadInGrid() / 32];
  int j = laneInWarp();
  int weight = (block.low[j / 2] >> j % 2 * 4 & 15) | (block.high[j / 4] >> j % 4 * 2 & 3) << 4;
  out[threadInGrid()] = 0.013f * block.scales[j / 16] * (weight - 32);
}

extern "C" __global__ void quantiseEightBit(const float *in, signed char *out, __half *scales) {
  float x = in[threadInGrid()], largest = fabsf(x);
  for (int mask = 16; mask > 0; mask /= 2)
    largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, mask));
  out[threadInGrid()] = __float2int_rn(x / (largest / 127));
  if (laneInWarp() == 0) scales[threadInGrid() / 32] = __float2half(largest / 127);
}

// NVRTC 12.0 declares __dp4a but does not define it.
__device__ int dotOfBytes(int a, int b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

extern "C" __global__ void quantisedDot(const int4 *nibbles, const int4 *bytes, int *out) {
  int4 w = nibbles[threadInGrid()], x = bytes[threadInGrid()];
  int dot = dotOfBytes(w.x & 0x0f0f0f0f, x.x, 0);
  dot = dotOfBytes(w.y >> 4 & 0x0f0f0f0f, x.y, dot);
  dot = dotOfBytes((int)__byte_perm(w.z, w.w, 0x6240), x.z, dot);
  out[threadInGrid()] = dotOfBytes(w.w, x.w, dot);
}
