// @options -rdc=true
// Device functions that fused kernels call, each named for its operation and its PTX type.

#define EXPORT extern "C" __device__

#define UNARY(name)                                     \
  EXPORT float name##_f32(float x) { return name##f(x); } \
  EXPORT double name##_f64(double x) { return name(x); }

#define BINARY(name, function)                                       \
  EXPORT float name##_f32(float a, float b) { return function(a, b); } \
  EXPORT double name##_f64(double a, double b) { return function(a, b); }

typedef long long i64;
typedef unsigned long long u64;

UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh)
UNARY(cos) UNARY(cosh) UNARY(sin) UNARY(sinh) UNARY(tan) UNARY(tanh)
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(erf)

// The remainder has the divisor's sign, as in Python.
template <class T> static __device__ T floatRemainder(T a, T b) {
  T rest = fmod(a, b);
  if (rest == 0) return copysign(T(0), b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// floor(a / b) would be one too high where the division rounds up to a whole number.
template <class T> static __device__ T floatQuotient(T a, T b) {
  if (b == 0) return a / b;
  T rest = fmod(a, b);
  T whole = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  if (whole == 0) return copysign(T(0), a / b);
  T below = floor(whole);
  return whole - below > T(0.5) ? below + 1 : below;
}

template <class T> static __device__ T logOfSum(T a, T b) {
  if (a == b) return a + T(0.693147180559945309);
  return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

BINARY(atan2, atan2) BINARY(hypot, hypot) BINARY(pow, pow) BINARY(logaddexp, logOfSum)
BINARY(remainder, floatRemainder) BINARY(floorDivide, floatQuotient)

// Division by zero gives 0, and the least value over -1 wraps, as in NumPy. A negative power is
// rounded toward zero.
#define INTEGER(suffix, T, Unsigned)                                      \
  EXPORT T floorDivide_##suffix(T a, T b) {                               \
    if (b == 0) return 0;                                                 \
    if (b < 1 && b == T(-1)) return T(0 - Unsigned(a));                   \
    return a / b - (a % b != 0 && (a < 1) != (b < 1));                    \
  }                                                                       \
  EXPORT T remainder_##suffix(T a, T b) {                                 \
    if (b == 0 || (b < 1 && b == T(-1))) return 0;                        \
    T rest = a % b;                                                       \
    return rest != 0 && (rest < 1) != (b < 1) ? rest + b : rest;          \
  }                                                                       \
  EXPORT T pow_##suffix(T a, T b) {                                       \
    if (b < 1 && b != 0 && a != 1 && a != T(-1)) return 0;                \
    Unsigned result = 1, base = a;                                        \
    for (Unsigned bits = b; bits != 0; bits >>= 1, base *= base) {        \
      if (bits & 1) result *= base;                                       \
    }                                                                     \
    return result;                                                        \
  }

INTEGER(s32, int, unsigned) INTEGER(u32, unsigned, unsigned)
INTEGER(s64, i64, u64) INTEGER(u64, u64, u64)

// Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
static __device__ ulonglong2 philox(u64 counter, u64 key) {
  unsigned a = counter, b = counter >> 32, c = 0, d = 0, low = key, high = key >> 32;
  for (int round = 0; round < 10; round++, low += 0x9E3779B9, high += 0xBB67AE85) {
    u64 first = u64(a) * 0xD2511F53, second = u64(c) * 0xCD9E8D57;
    a = unsigned(second >> 32) ^ b ^ low;
    b = second;
    c = unsigned(first >> 32) ^ d ^ high;
    d = first;
  }
  return {u64(b) << 32 | a, u64(d) << 32 | c};
}

// A number from 0 to `most`. Scaling 128 bits leaves a bias under 2^-64.
EXPORT u64 random_u64(u64 counter, u64 key, u64 most) {
  ulonglong2 bits = philox(counter, key);
  u64 range = most + 1, low = bits.x * range;
  if (range == 0) return bits.x;
  return __umul64hi(bits.x, range) + (low + __umul64hi(bits.y, range) < low);
}
