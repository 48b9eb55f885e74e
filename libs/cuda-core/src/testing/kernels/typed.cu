// @target sm_70 sm_90
// @instance fill<float, 3>
// @instance fill<int, 4>
#include <cuda_fp16.h>

enum class Mode : unsigned char { Plain, Doubled = 200 };

struct Base {
  short bias;
};

struct Job : Base {
  const __half *input;
  float4 weights;
  int table[2][3];
  Mode mode;
  alignas(16) bool negate;
};

struct Tag {};

extern "C" __global__ void evaluate(Tag, Job job, float *out, uint64_t extra) {
  float value = __half2float(*job.input) * job.weights.w + job.table[1][2] + job.bias + extra;
  if (job.mode == Mode::Doubled) value *= 2;
  *out = job.negate ? -value : value;
}

template <class T, int N> __global__ void fill(T *out) { *out = N; }

namespace probes {
__global__ void architecture(int *out) { *out = __CUDA_ARCH__; }
}
