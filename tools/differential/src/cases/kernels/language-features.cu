#include "indexing.cuh"

struct Mixed {
  char tag;
  double weight;
  short counts[3];
};

__device__ __noinline__ Mixed advance(Mixed from, const int *step, signed char bias) {
  from.tag += bias;
  from.weight = fma(from.weight, 0.75, (double)*step);
  from.counts[*step & 1] += *step >> 20;
  return from;
}

// The same function gets a pointer into global, shared and local memory.
extern "C" __global__ void structsThroughCalls(const int *in, double *out) {
  __shared__ int inShared[64];
  int inLocal = ~in[threadInGrid()];
  inShared[threadIdx.x] = inLocal / 3;
  __syncthreads();
  Mixed state = {1, 0.5, {1, 2, 3}};
  state = advance(state, &in[threadInGrid()], -3);
  state = advance(state, &inShared[63 - threadIdx.x], 5);
  state = advance(state, &inLocal, -7);
  out[threadInGrid()] = state.weight + (state.tag + state.counts[0] - state.counts[1]);
}

__device__ __noinline__ unsigned fibonacci(unsigned n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

extern "C" __global__ void recursion(const unsigned *in, unsigned *out) {
  out[threadInGrid()] = fibonacci(in[threadInGrid()] % 8);
}

__device__ unsigned rotated(unsigned x) { return __funnelshift_l(x, x, 5); }
__device__ unsigned reversed(unsigned x) { return __brev(x); }
__device__ unsigned squared(unsigned x) { return __umulhi(x, x) + 1; }
__device__ unsigned (*steps[])(unsigned) = {rotated, reversed, squared};

extern "C" __global__ void functionPointers(const unsigned *in, unsigned *out) {
  unsigned x = in[threadInGrid()];
  for (int round = 0; round < 4; round++) x = steps[x % 3](x);
  out[threadInGrid()] = x;
}

struct Shape {
  float size;
  __device__ explicit Shape(float size) : size(size) {}
  __device__ virtual float area() const { return size * size; }
};

struct Circle : Shape {
  __device__ explicit Circle(float radius) : Shape(radius) {}
  __device__ float area() const override { return 3.14159f * Shape::area(); }
};

__device__ __noinline__ float areaOf(const Shape &shape) { return shape.area(); }

extern "C" __global__ void virtualCalls(const float *in, float *out) {
  float size = in[threadInGrid()];
  Shape square(size);
  Circle circle(size);
  out[threadInGrid()] = areaOf(size < 0 ? square : static_cast<Shape &>(circle));
}

__constant__ float taps[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
__device__ short primes[8] = {2, 3, 5, 7, -11, 13};
__device__ short *laterPrimes = &primes[2];
__device__ Mixed preset = {'w', -2.25, {4, 5, 6}};
__device__ const char *word = "warpline";

extern "C" __global__ void initialisedGlobals(const float *in, float *out) {
  int i = threadInGrid();
  float sum = laterPrimes[i % 6] + preset.counts[i % 3] + preset.tag + word[i % 9];
  for (int tap = 0; tap < 5; tap++) sum = fmaf(taps[(tap + i) % 5], in[i + tap], sum);
  out[i] = sum + (float)preset.weight;
}

extern "C" __global__ void bytecodeInterpreter(const unsigned char *program, unsigned *out) {
  unsigned stack[8] = {1, 2, 3, 4, 5, 6, 7, 8}, top = 0;
  for (int at = 0; at < 32; at++) {
    unsigned char code = program[threadInGrid() + at];
    unsigned &value = stack[top % 8], below = stack[(top - 1) % 8];
    switch (code % 10) {
    case 0: stack[++top % 8] = code; break;
    case 1: top--; break;
    case 2: value += below; break;
    case 3: value *= below | 1; break;
    case 4: value ^= below << code % 32; break;
    case 5: value = __clz(value) - below; break;
    case 6: value /= code; break;
    case 7: at += value & 1; continue;
    case 8: if (code > 240) goto halt;
    default: value = ~value;
    }
  }
halt:
  out[threadInGrid()] = stack[top % 8];
}

extern "C" __global__ void modularPower(const unsigned long long *in, unsigned long long *out) {
  unsigned long long base = in[threadInGrid()], modulus = base >> 33 | 3, power = 1;
  long long mixed = (long long)base / -(long long)modulus + __mul64hi(base, -77);
  base %= modulus;
  for (unsigned exponent = threadInGrid(); exponent; exponent /= 2, base = base * base % modulus)
    if (exponent & 1) power = power * base % modulus;
  out[threadInGrid()] = power ^ mixed;
}

extern "C" __global__ void wideMultiply(const unsigned *in, unsigned *out) {
  const unsigned *a = in + 4 * threadInGrid(), *b = a + 2;
  unsigned *product = out + 4 * threadInGrid();
  asm("mul.lo.u32 %0, %4, %6;       mul.hi.u32 %1, %4, %6;"
      "mad.lo.cc.u32 %1, %5, %6, %1; madc.hi.u32 %2, %5, %6, 0;"
      "mad.lo.cc.u32 %1, %4, %7, %1; madc.hi.cc.u32 %2, %4, %7, %2; addc.u32 %3, 0, 0;"
      "mad.lo.cc.u32 %2, %5, %7, %2; madc.hi.u32 %3, %5, %7, %3;"
      : "=r"(product[0]), "=r"(product[1]), "=r"(product[2]), "=r"(product[3])
      : "r"(a[0]), "r"(a[1]), "r"(b[0]), "r"(b[1]));
}

extern "C" __global__ void mandelbrot(unsigned char *out) {
  float cx = fmaf(threadIdx.x, 0.08f, -2), cy = fmaf(blockIdx.x, 0.08f, -1.2f), x = 0, y = 0;
  int steps = 0;
  for (; steps < 50 && fmaf(x, x, __fmul_rn(y, y)) < 4; steps++) {
    float next = fmaf(x, x, fmaf(-y, y, cx));
    y = fmaf(2 * x, y, cy);
    x = next;
  }
  out[threadInGrid()] = steps;
}
