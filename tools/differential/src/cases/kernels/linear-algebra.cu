// Products are added with explicit fmaf: the ISA lets the assembler fuse a plain a * b + c or not.
#include "indexing.cuh"

constexpr int TILE = 16;

extern "C" __global__ void saxpyByFours(const float4 *__restrict__ x, const float4 *__restrict__ y,
                                        float4 *out, int n) {
  int i = threadInGrid();
  if (i >= n) return;
  float4 a = x[i], b = y[i];
  out[i] = {fmaf(2.5f, a.x, b.x), fmaf(2.5f, a.y, b.y), fmaf(2.5f, a.z, b.z), fmaf(2.5f, a.w, b.w)};
}

extern "C" __global__ void transpose(const short *in, short *out, int rows, int columns) {
  __shared__ short tile[TILE][TILE + 1];
  int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  if (x < columns && y < rows) tile[threadIdx.y][threadIdx.x] = in[y * columns + x];
  __syncthreads();
  x = blockIdx.y * TILE + threadIdx.x;
  y = blockIdx.x * TILE + threadIdx.y;
  if (x < rows && y < columns) out[y * rows + x] = tile[threadIdx.x][threadIdx.y];
}

extern "C" __global__ void tiledMatmul(const float *a, const float *b, float *c, int n) {
  __shared__ float aTile[TILE][TILE], bTile[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    aTile[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
    bTile[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum = fmaf(aTile[y][k], bTile[k][x], sum);
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

extern "C" __global__ void stencil3d(const float *in, float *out, int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= side || y >= side || z >= side) return;
  auto at = [=](int i, int j, int k) {
    return in[((k + side) % side * side + (j + side) % side) * side + (i + side) % side];
  };
  float around = at(x - 1, y, z) + at(x + 1, y, z) + at(x, y - 1, z) + at(x, y + 1, z) +
                 at(x, y, z - 1) + at(x, y, z + 1);
  out[(z * side + y) * side + x] = fmaf(-6, at(x, y, z), around);
}

template <class Combine> __device__ float acrossWarp(float value, Combine combine) {
  for (int mask = 16; mask > 0; mask /= 2)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, mask));
  return value;
}

__device__ float warpSum(float value) {
  return acrossWarp(value, [](float a, float b) { return a + b; });
}

extern "C" __global__ void softmax(const float *in, float *out, int width) {
  in += blockIdx.x * width;
  out += blockIdx.x * width;
  float largest = -1e30f, sum = 0;
  for (int i = threadIdx.x; i < width; i += 32) largest = fmaxf(largest, in[i]);
  largest = acrossWarp(largest, [](float a, float b) { return fmaxf(a, b); });
  for (int i = threadIdx.x; i < width; i += 32) sum += out[i] = expf(in[i] - largest);
  sum = warpSum(sum);
  for (int i = threadIdx.x; i < width; i += 32) out[i] /= sum;
}

extern "C" __global__ void rmsNorm(const float *in, const float *gain, float *out, int width) {
  in += blockIdx.x * width;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += 32) squares = fmaf(in[i], in[i], squares);
  float rms = sqrtf(warpSum(squares) / width + 1e-5f);
  for (int i = threadIdx.x; i < width; i += 32) out[blockIdx.x * width + i] = in[i] / rms * gain[i];
}

// The larger angles take the math library's slow path, with its table and local array.
extern "C" __global__ void rotaryEmbedding(const float2 *in, float2 *out) {
  int i = threadInGrid();
  float sine, cosine;
  sincosf(ldexpf(in[i].x, i % 40), &sine, &cosine);
  out[i] = {fmaf(in[i].x, cosine, -__fmul_rn(in[i].y, sine)),
            fmaf(in[i].x, sine, __fmul_rn(in[i].y, cosine))};
}

extern "C" __global__ void singleMathLibrary(const float *in, float *out) {
  float x = in[threadInGrid()];
  float results[] = {logf(fabsf(x)), tanhf(x), erff(x), atan2f(x, 0.7f), powf(fabsf(x), 1.3f),
                     fmodf(x, 0.3f), roundf(x), cbrtf(x)};
  for (int i = 0; i < 8; i++) out[threadInGrid() * 8 + i] = results[i];
}

extern "C" __global__ void doubleMathLibrary(const double *in, double *out) {
  double x = in[threadInGrid()];
  double results[] = {exp(x), log(fabs(x)), cos(x * 1e12), pow(fabs(x), 1.3)};
  for (int i = 0; i < 4; i++) out[threadInGrid() * 4 + i] = results[i];
}
