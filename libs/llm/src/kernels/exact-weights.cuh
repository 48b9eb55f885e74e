// Weights of any format as float32, exactly as the format defines them, read from global memory.
#pragma once
#include "formats.cuh"

struct FloatPair {
  float scale, bias;

  static DEVICE FloatPair halves(u32 bits) { return {fromHalf(bits), fromHalf(bits >> 16)}; }
  static DEVICE FloatPair single(float scale) { return {scale, 0}; }
  static DEVICE FloatPair integers(u32 bytes, int zero, int pair = 0) {
    return {float(int(bytes >> 16 * pair & 255) - zero), float(int(bytes >> 16 * pair + 8 & 255) - zero)};
  }
  DEVICE FloatPair operator*(FloatPair other) const { return {scale * other.scale, bias * other.bias}; }
};

/** Reads no byte that was not asked for, since a row may end its allocation. */
template <int ALIGN> struct GlobalRow {
  const u8 *start;

  DEVICE u32 one(int at) const { return start[at]; }
  DEVICE u32 two(int at) const {
    return ALIGN >= 2 ? *reinterpret_cast<const u16 *>(start + at) : one(at) | one(at + 1) << 8;
  }
  DEVICE u32 four(int at) const {
    return ALIGN >= 4 ? *reinterpret_cast<const u32 *>(start + at) : two(at) | two(at + 2) << 16;
  }
  DEVICE uint2 eight(int at, int t) const { return {four(at + 8 * t), four(at + 8 * t + 4)}; }
  DEVICE uint4 sixteen(int at) const { return *reinterpret_cast<const uint4 *>(start + at); }
};

struct Matrix {
  const u8 *weights;
  int format, rows, columns;

  /** The 8 weights from a column that is a multiple of 8. Those past the row's end are 0. */
  DEVICE void slice(int row, int column, float (&out)[8]) const {
#define READ_AS(F) case ID_##F: return read<F>(row, column, out);
    switch (format) { EACH_FORMAT(READ_AS) }
  }

  template <class F> DEVICE void read(int row, int column, float (&out)[8]) const {
    const u8 *start = weights + u64(row) * (columns / F::BLOCK * F::BYTES);
    if constexpr (F::BLOCK == 1) {
#pragma unroll
      for (int i = 0; i < 8; i++) out[i] = column + i < columns ? F::at(start, column + i) : 0;
    } else {
      const GlobalRow<F::ALIGN> chunk{start + (column >> 8) * (256 / F::BLOCK * F::BYTES)};
      const int g = column >> 5 & 7, t = column >> 3 & 3;
      const uint2 codes = F::codes(chunk, g, t);
      const FloatPair pair = F::template scales<FloatPair>(chunk, g, t);
#pragma unroll
      for (int i = 0; i < 8; i++) {
        const float code = int((i < 4 ? codes.x : codes.y) >> 8 * (i & 3) & 255) - F::ZERO;
        out[i] = F::BIASED ? fmaf(code, pair.scale, pair.bias) : code * pair.scale;
      }
    }
  }
};

/** Norm weights or a bias, in a floating-point format. An absent one is all zeros. */
struct Vector {
  const u8 *values;
  int format;

  DEVICE float operator[](int i) const {
    if (!values) return 0;
    return format == ID_F32 ? F32::at(values, i) : format == ID_F16 ? F16::at(values, i) : BF16::at(values, i);
  }
};
