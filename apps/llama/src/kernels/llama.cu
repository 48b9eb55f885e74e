// One token's pass through a llama. The token and its position are read from memory, so that one
// captured graph serves every step.
// @options -default-device
#include <cuda_fp16.h>

// A row of weights is a run of blocks. Each holds `width` values, to be multiplied by its scale.
struct F32 {
  static constexpr int width = 1;
  float weight;
  __device__ float scale() const { return 1; }
  __device__ float value(int) const { return weight; }
};

struct F16 {
  static constexpr int width = 1;
  __half weight;
  __device__ float scale() const { return 1; }
  __device__ float value(int) const { return weight; }
};

struct Q8_0 {
  static constexpr int width = 32;
  __half step;
  signed char bytes[32];
  __device__ float scale() const { return step; }
  __device__ float value(int i) const { return bytes[i]; }
};

struct Q4_0 {
  static constexpr int width = 32;
  __half step;
  unsigned char pairs[16];  // The low halves are the first 16 values.
  __device__ float scale() const { return step; }
  __device__ float value(int i) const { return (i < 16 ? pairs[i] & 15 : pairs[i - 16] >> 4) - 8; }
};

// A tensor just as the file has it. `type` is an index into WEIGHT_TYPES in architecture.ts.
struct Matrix {
  const void *data;
  int type, rows, columns;

  template <class Visitor>
  __device__ float visitRow(size_t row, Visitor visit) const {
    auto rowOf = [&](auto *blocks) { return blocks + row * (columns / blocks->width); };
    switch (type) {
      case 0: return visit(rowOf((const F32 *)data));
      case 1: return visit(rowOf((const F16 *)data));
      case 2: return visit(rowOf((const Q8_0 *)data));
      default: return visit(rowOf((const Q4_0 *)data));
    }
  }

  __device__ float at(int row, unsigned column) const {
    return visitRow(row, [&](auto *blocks) {
      auto &block = blocks[column / blocks->width];
      return block.scale() * block.value(column % blocks->width);
    });
  }
};

// `capacity` is the number of positions that the keys, the values and each head's scores can hold.
struct Attention {
  int heads, keyHeads, headSize, capacity;

  // Where a query head's key or value is. Neighbouring heads share one.
  __device__ size_t offset(size_t position, int head) const {
    return (position * keyHeads + head / (heads / keyHeads)) * headSize;
  }
};

static __device__ int threadNumber() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Sums over threadIdx.x. The block must be whole warps, and blockDim.x a power of two up to 32.
static __device__ float sumOverLanes(float value) {
  for (int step = blockDim.x / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

extern "C" __global__ void embed(float *out, Matrix table, const int *token) {
  int i = threadNumber();
  if (i < table.columns) out[i] = table.at(*token, i);
}

// Runs as one warp.
extern "C" __global__ void normalise(float *out, const float *x, Matrix gains, float epsilon) {
  float squares = 0;
  for (int i = threadIdx.x; i < gains.columns; i += blockDim.x) squares += x[i] * x[i];
  float scale = rsqrtf(sumOverLanes(squares) / gains.columns + epsilon);
  for (int i = threadIdx.x; i < gains.columns; i += blockDim.x) out[i] = x[i] * scale * gains.at(0, i);
}

// out = matrix × x + addend, which may be null or `out`. Each row is shared by blockDim.x lanes.
extern "C" __global__ void multiply(float *out, Matrix matrix, const float *x, const float *addend) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  float sum = row >= matrix.rows ? 0 : matrix.visitRow(row, [&](auto *blocks) {
    const int width = blocks->width;
    float total = 0;
    for (int b = threadIdx.x; b < matrix.columns / width; b += blockDim.x) {
      float dot = 0;
#pragma unroll
      for (int i = 0; i < width; i++) dot += blocks[b].value(i) * x[b * width + i];
      total += blocks[b].scale() * dot;
    }
    return total;
  });
  sum = sumOverLanes(sum);
  if (row < matrix.rows && threadIdx.x == 0) out[row] = addend ? sum + addend[row] : sum;
}

// Rotates the query in place, and adds the rotated key and the value to those of earlier tokens.
// Each thread takes a pair of neighbours.
extern "C" __global__ void remember(float2 *keys, float2 *values, float2 *query, const float2 *key,
                                    const float2 *value, const int *position, Attention shape,
                                    int ropeSize, float ropeBase) {
  int i = threadNumber(), pairs = shape.headSize / 2;
  if (i >= shape.heads * pairs) return;
  int element = i % pairs * 2;
  float sine = 0, cosine = 1;
  if (element < ropeSize) sincosf(*position * powf(ropeBase, -element / (float)ropeSize), &sine, &cosine);
  auto rotate = [&](float2 p) { return float2{p.x * cosine - p.y * sine, p.x * sine + p.y * cosine}; };

  query[i] = rotate(query[i]);
  if (i >= shape.keyHeads * pairs) return;
  size_t slot = shape.offset(*position, 0) / 2 + i;
  keys[slot] = rotate(key[i]);
  values[slot] = value[i];
}

// One thread for each head and each position so far.
extern "C" __global__ void score(float *scores, const float *query, const float *keys,
                                 const int *position, Attention shape) {
  int past = threadNumber(), head = blockIdx.y;
  if (past > *position) return;
  const float *key = keys + shape.offset(past, head);
  float dot = 0;
  for (int i = 0; i < shape.headSize; i++) dot += query[head * shape.headSize + i] * key[i];
  scores[head * shape.capacity + past] = dot * rsqrtf(shape.headSize);
}

// Averages the values, weighted by the softmax of the scores. One thread for each output.
extern "C" __global__ void attend(float *out, const float *scores, const float *values,
                                  const int *position, Attention shape) {
  int i = threadNumber(), head = i / shape.headSize, last = *position;
  if (head >= shape.heads) return;
  scores += head * shape.capacity;
  float highest = scores[0], total = 0, sum = 0;
  for (int past = 1; past <= last; past++) highest = fmaxf(highest, scores[past]);
  for (int past = 0; past <= last; past++) {
    float weight = __expf(scores[past] - highest);
    total += weight;
    sum += weight * values[shape.offset(past, head) + i % shape.headSize];
  }
  out[i] = sum / total;
}

extern "C" __global__ void swiglu(float *gate, const float *up, int length) {
  int i = threadNumber();
  if (i < length) gate[i] *= up[i] / (1 + __expf(-gate[i]));
}
