// Chunks of weight rows on their way through shared memory into tensor-core operands.
#pragma once
#include "formats.cuh"
#include "tensor-core.cuh"

#define HALF_PAIRS(name, instruction)                                     \
  DEVICE u32 name(u32 a, u32 b) {                                         \
    asm(instruction ".rn.f16x2 %0, %1, %2;" : "=r"(a) : "r"(a), "r"(b)); \
    return a;                                                             \
  }
HALF_PAIRS(subtractHalves, "sub")
HALF_PAIRS(multiplyHalves, "mul")

DEVICE u32 multiplyAddHalves(u32 a, u32 b, u32 c) {
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(a) : "r"(a), "r"(b), "r"(c));
  return a;
}

/** One pair of a word's bytes, less `zero`. The float16 with bits 0x6400 + n is 1024 + n, so nothing is converted. */
DEVICE u32 bytesAsHalves(u32 bytes, int zero, int pair) {
  return subtractHalves(__byte_perm(bytes, 0x64646464, 0x4140 + pair * 0x202), (0x6400 + zero) * 0x10001);
}

struct HalfPair {
  u32 bits;

  static DEVICE HalfPair halves(u32 bits) { return {bits}; }
  static DEVICE HalfPair single(float scale) { return {toHalves(scale, 0)}; }
  static DEVICE HalfPair integers(u32 bytes, int zero, int pair = 0) { return {bytesAsHalves(bytes, zero, pair)}; }
  DEVICE HalfPair operator*(HalfPair other) const { return {multiplyHalves(bits, other.bits)}; }

  /** In this form the assembler folds each into the operand of the instruction that uses it. */
  DEVICE uint2 eachTwice() const {
    uint2 twice;
    asm("{.reg .b16 a, b; mov.b32 {a, b}, %2; mov.b32 %0, {a, a}; mov.b32 %1, {b, b};}"
        : "=r"(twice.x), "=r"(twice.y) : "r"(bits));
    return twice;
  }
};

template <int ALIGN> struct SharedRow {
  u32 start;

  DEVICE u32 one(int at) const { return inShared<u8>(start + at); }
  DEVICE u32 two(int at) const { return inShared<u16>(start + at); }
  DEVICE u32 four(int at) const { return inShared<u32>(start + at); }
  DEVICE uint4 sixteen(int at) const { return inShared<uint4>(start + at); }
  DEVICE uint2 eight(int at, int t) const {
    if (ALIGN >= 8) return inShared<uint2>(start + 8 * t + at);
    if (ALIGN == 4) return {four(8 * t + at), four(8 * t + at + 4)};
    // Split so that reads at the same phase share their address arithmetic.
    const u32 phased = start + 8 * t + (at & 3);
    const u32 *words = &inShared<u32>(phased & ~3) + (at >> 2);
    return {__funnelshift_r(words[0], words[1], phased * 8), __funnelshift_r(words[1], words[2], phased * 8)};
  }
};

/** One row of weights, which four lanes `t` copy and decode together. */
template <class F> struct StagedRow {
  static constexpr int CHUNK = F::BLOCK == 1 ? 64 : 256, BYTES = CHUNK / F::BLOCK * F::BYTES;
  /** Copies start at a 32-byte sector, so a chunk lies up to this far into its place. */
  static constexpr int SPAN = (BYTES + 32 - F::ALIGN + 15) / 16 * 16;
  /** What a row takes of a tile, with its part of the padding. engine/formats.ts lists the results. */
  static constexpr int PITCH = F::BYTES == 2 ? SPAN + 8 : SPAN % 64 ? SPAN : SPAN + 16;

  /**
   * Keeps neighbours among eight rows in different banks. Rows of 16-bit weights must be 64 bytes apart
   * in them, so the odd ones follow the even ones after a single gap, and two blocks fit on an SM.
   */
  static DEVICE u32 placeOf(u32 row) { return F::BYTES == 2 ? row / 2 * SPAN + row % 2 * (4 * SPAN + 64) : row * PITCH; }

  const u8 *weights;

  DEVICE u32 skew(int chunk) const {
    return F::ALIGN == 32 ? 0 : (u32(u64(weights)) + chunk * BYTES) % 32;
  }

  /** What lies past the row's end arrives as zeros, which every format decodes to zeros. */
  DEVICE void copy(u32 place, int chunk, int columns, int t) const {
    const int inRow = F::BLOCK == 256 ? BYTES : min(BYTES, columns / F::BLOCK * F::BYTES - chunk * BYTES);
    const int left = inRow + skew(chunk) - 16 * t;
    const u8 *source = weights + (chunk * BYTES + 16 * t - int(skew(chunk)));
#pragma unroll
    for (int at = 0; at < SPAN; at += 64) {
      if (at + 64 > SPAN && at + 16 * t >= SPAN) break;
      const bool whole = F::BLOCK == 256 && at + 64 <= BYTES;
      if (whole) copy16(place + 16 * t + at, source + at);
      else copy16(place + 16 * t + at, source + at, F::ALIGN >= 16 ? (left > at) * 16 : max(min(left - at, 16), 0));
    }
  }

  /** The same for several chunks, by a whole warp. */
  DEVICE void copyRun(u32 place, int first, int chunks, int columns) const {
    const int bytes = chunks * BYTES + skew(first);
    const int inRow = min(bytes, columns / F::BLOCK * F::BYTES - first * BYTES + int(skew(first)));
    const u8 *source = weights + (first * BYTES - int(skew(first)));
#pragma unroll
    for (int i = 0; i < 8 * BYTES + 32 - F::ALIGN; i += 512) {
      const int at = i + threadIdx.x % 32 * 16;
      if (at + 16 <= inRow) copy16Once(place + at, source + at);
    }
    for (int at = (inRow & ~15) + threadIdx.x % 32 * 16; at < bytes; at += 512) copy16(place + at, source + at, max(inRow - at, 0));
  }

  /** Slice `t` of group `g`, as 8 float16. */
  DEVICE uint4 decode(u32 place, int chunk, int g, int t) const {
    return halvesOf(F{}, SharedRow<F::ALIGN>{place + skew(chunk)}, g, t);
  }

  template <class R> static DEVICE uint4 halvesOf(F16, R row, int g, int t) {
    return row.sixteen(64 * g + 16 * t);
  }

  /** Exact down to 2^-17, and keeps three more bits of the activations than bfloat16 would. */
  template <class R> static DEVICE uint4 halvesOf(BF16, R row, int g, int t) {
    const uint4 bits = row.sixteen(64 * g + 16 * t);
    const auto two = [](u32 word) {
      return toHalves(__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000));
    };
    return {two(bits.x), two(bits.y), two(bits.z), two(bits.w)};
  }

  template <class R> static DEVICE uint4 halvesOf(F32, R row, int g, int t) {
    const uint4 a = row.sixteen(128 * g + 32 * t), b = row.sixteen(128 * g + 32 * t + 16);
    const auto two = [](u32 low, u32 high) { return toHalves(__uint_as_float(low), __uint_as_float(high)); };
    return {two(a.x, a.y), two(a.z, a.w), two(b.x, b.y), two(b.z, b.w)};
  }

  template <class Q, class R> static DEVICE uint4 halvesOf(Q, R row, int g, int t) {
    const uint2 codes = Q::codes(row, g, t);
    const uint2 pair = Q::template scales<HalfPair>(row, g, t).eachTwice();
    const auto two = [&](u32 word, int which) {
      const u32 code = bytesAsHalves(word, Q::ZERO, which);
      return Q::BIASED ? multiplyAddHalves(code, pair.x, pair.y) : multiplyHalves(code, pair.x);
    };
    return {two(codes.x, 0), two(codes.x, 1), two(codes.y, 0), two(codes.y, 1)};
  }
};
