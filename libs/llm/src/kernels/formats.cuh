// One decoder for each weight format, over the bytes as they lie in the file.
//
// A row is cut into chunks of 256 weights, a chunk into 8 groups `g`, and a group into 4 slices `t`
// of 8 weights. For a slice, `codes` gives a byte for each weight and `scales` a pair, and the weight
// is (code - ZERO) * pair.scale + pair.bias. `P` is the pair's precision, and `R` reads the chunk.
#pragma once
#include "device.cuh"

/** `ALIGN` is what every block's address is a multiple of. */
template <int WEIGHTS, int SIZE, int OFFSET, bool HAS_BIAS> struct Blocks {
  static constexpr int BLOCK = WEIGHTS, BYTES = SIZE, ALIGN = SIZE & -SIZE, ZERO = OFFSET;
  static constexpr bool BIASED = HAS_BIAS;
};

/** Tensor cores take only rows that are a multiple of 32 weights, hence the alignment. */
template <int SIZE> struct Floats {
  static constexpr int BLOCK = 1, BYTES = SIZE, ALIGN = 32;
};

/** `BITS` bits of each byte, from bit `from`, moved to bit `TO`. */
template <int BITS, int TO = 0> DEVICE uint2 field(uint2 bytes, int from) {
  constexpr u32 mask = ((1u << BITS) - 1 << TO) * 0x01010101;
  const auto move = [&](u32 word) { return __funnelshift_r(word, word, from - TO) & mask; };
  return {move(bytes.x), move(bytes.y)};
}

DEVICE uint2 operator|(uint2 a, uint2 b) { return {a.x | b.x, a.y | b.y}; }

/** Of 16 bytes that hold 32 weights: first the low halves, then the high. */
template <class R> DEVICE uint2 nibbles(R row, int at, int t) {
  return field<4>(row.eight(at, t & 1), 4 * (t >> 1));
}

/** Spreads 8 bits over 8 bytes, as bit 4 of each. */
DEVICE uint2 fifthBits(u32 bits) {
  return {(bits & 15) * 0x02040810 & 0x10101010, (bits >> 4) * 0x02040810 & 0x10101010};
}

/** Replaces each code below 16 by that byte of a table. */
DEVICE uint2 lookUp(uint2 codes, uint4 table) {
  const auto four = [&](u32 word) {
    const u32 indices = __byte_perm(word | word >> 4, 0, 0x4420);
    return __byte_perm(__byte_perm(table.x, table.y, indices), __byte_perm(table.z, table.w, indices),
                       0x3210 | (indices & 0x8888) >> 1);
  };
  return {four(codes.x), four(codes.y)};
}

/** Four entries of a table whose ZERO is 128. */
__device__ constexpr u32 entries(int a, int b, int c, int d) {
  return u32(a + 128) | u32(b + 128) << 8 | u32(c + 128) << 16 | u32(d + 128) << 24;
}

DEVICE uint2 nonLinear(uint2 codes) {
  return lookUp(codes, {entries(-127, -104, -83, -65), entries(-49, -35, -22, -10),
                        entries(1, 13, 25, 38), entries(53, 69, 89, 113)});
}

#define CODES template <class R> static DEVICE uint2 codes(R row, int g, int t)
#define SCALES template <class P, class R> static DEVICE P scales(R row, int g, int t)

struct F32 : Floats<4> {
  static DEVICE float at(const u8 *row, int i) { return reinterpret_cast<const float *>(row)[i]; }
};

struct F16 : Floats<2> {
  static DEVICE float at(const u8 *row, int i) { return fromHalf(reinterpret_cast<const u16 *>(row)[i]); }
};

struct BF16 : Floats<2> {
  static DEVICE float at(const u8 *row, int i) {
    return __uint_as_float(u32(reinterpret_cast<const u16 *>(row)[i]) << 16);
  }
};

struct Q8_0 : Blocks<32, 34, 128, false> {
  CODES {
    const uint2 bytes = row.eight(g * BYTES + 2, t);
    return {bytes.x ^ 0x80808080, bytes.y ^ 0x80808080};
  }
  SCALES { return P::halves(row.two(g * BYTES)); }
};

struct Q4_0 : Blocks<32, 18, 8, false> {
  CODES { return nibbles(row, g * BYTES + 2, t); }
  SCALES { return P::halves(row.two(g * BYTES)); }
};

struct Q4_1 : Blocks<32, 20, 0, true> {
  CODES { return nibbles(row, g * BYTES + 4, t); }
  SCALES { return P::halves(row.four(g * BYTES)); }
};

struct Q5_0 : Blocks<32, 22, 16, false> {
  CODES { return nibbles(row, g * BYTES + 6, t) | fifthBits(row.one(g * BYTES + 2 + t)); }
  SCALES { return P::halves(row.two(g * BYTES)); }
};

struct Q5_1 : Blocks<32, 24, 0, true> {
  CODES { return nibbles(row, g * BYTES + 8, t) | fifthBits(row.one(g * BYTES + 4 + t)); }
  SCALES { return P::halves(row.four(g * BYTES)); }
};

struct IQ4_NL : Blocks<32, 18, 128, false> {
  CODES { return nonLinear(nibbles(row, g * BYTES + 2, t)); }
  SCALES { return P::halves(row.two(g * BYTES)); }
};

/** The table holds twice each 4-bit float, so the scale is half of 2^(byte - 127). */
struct MXFP4 : Blocks<32, 17, 128, false> {
  CODES {
    return lookUp(nibbles(row, g * BYTES + 1, t), {entries(0, 1, 2, 3), entries(4, 6, 8, 12),
                                                   entries(0, -1, -2, -3), entries(-4, -6, -8, -12)});
  }
  SCALES {
    const u32 exponent = row.one(g * BYTES);
    return P::single(__uint_as_float(exponent < 2 ? 1u << (21 + exponent) : (exponent - 1) << 23));
  }
};

/** Flips the sign of the second float16 of a pair: these formats subtract their minimum. */
constexpr u32 SUBTRACTED = 0x80000000;

struct Q2_K : Blocks<256, 84, 0, true> {
  CODES { return field<2>(row.eight(16 + 32 * (g >> 2), t), 2 * (g & 3)); }
  SCALES {
    const u32 steps = row.one(2 * g + (t >> 1));
    return P::halves(row.four(80) ^ SUBTRACTED) * P::integers(steps & 15 | steps >> 4 << 8, 0);
  }
};

struct Q3_K : Blocks<256, 110, 4, false> {
  CODES {
    return field<2>(row.eight(32 + 32 * (g >> 2), t), 2 * (g & 3)) | field<1, 2>(row.eight(0, t), g);
  }
  SCALES {
    const u32 low = row.one(96 + 2 * (g & 3) + (t >> 1)) >> 4 * (g >> 2) & 15;
    const u32 high = row.one(104 + 2 * (g & 1) + (t >> 1)) >> 2 * (g >> 1) & 3;
    return P::halves(row.two(108)) * P::integers(low | high << 4, 32);
  }
};

/** Starts with two float16, then a 6-bit step of each for every group, packed into 12 bytes. */
template <int SIZE> struct SixBitSteps : Blocks<256, SIZE, 0, true> {
  SCALES {
    const uint4 head = row.sixteen(0);
    const auto steps = [&](u32 early, u32 late) {
      return g < 4 ? early & 0x3f3f3f3f : late & 0x0f0f0f0f | early >> 2 & 0x30303030;
    };
    const u32 pairs = __byte_perm(steps(head.y, head.w), steps(head.z, head.w >> 4), 0x5140 + (g & 2) * 0x1111);
    return P::halves(head.x ^ SUBTRACTED) * P::integers(pairs, 0, g & 1);
  }
};

struct Q4_K : SixBitSteps<144> {
  CODES { return field<4>(row.eight(16 + 32 * (g >> 1), t), 4 * (g & 1)); }
};

struct Q5_K : SixBitSteps<176> {
  CODES {
    return field<4>(row.eight(48 + 32 * (g >> 1), t), 4 * (g & 1)) | field<1, 4>(row.eight(16, t), g);
  }
};

struct Q6_K : Blocks<256, 210, 32, false> {
  CODES {
    return field<4>(row.eight(64 * (g >> 2) + 32 * (g & 1), t), 2 * (g & 2)) |
           field<2, 4>(row.eight(128 + 32 * (g >> 2), t), 2 * (g & 3));
  }
  SCALES { return P::halves(row.two(208)) * P::integers(row.one(192 + 2 * g + (t >> 1)) ^ 0x80, 128); }
};

struct IQ4_XS : Blocks<256, 136, 128, false> {
  CODES { return nonLinear(nibbles(row, 8 + 16 * g, t)); }
  SCALES {
    const u32 step = row.four(4) >> 4 * g & 15 | (row.two(2) >> 2 * g & 3) << 4;
    return P::halves(row.two(0)) * P::integers(step, 32);
  }
};

/** In the order of engine/formats.ts, which passes a format as its index. */
#define EACH_FORMAT(X) \
  X(F32) X(F16) X(BF16) X(Q8_0) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) \
  X(IQ4_NL) X(IQ4_XS) X(MXFP4)

#define FORMAT_ID(F) ID_##F,
enum FormatId { EACH_FORMAT(FORMAT_ID) };
