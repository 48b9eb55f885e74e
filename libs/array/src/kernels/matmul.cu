// Matrix products without tensor cores. A thread makes 4 by 4 elements of a 64 by 64 tile.
// @instance multiply<float32>
// @instance multiply<float64>
// @instance multiply<int32>
// @instance multiply<int64>
#include "product.cuh"

constexpr int SIDE = 64, DEPTH = 16, THREADS = 256;

template <class T> KERNEL(THREADS) multiply(Product p) {
  __shared__ Four<T> left[DEPTH][SIDE / 4 + 1], right[DEPTH][SIDE / 4 + 1];
  Corner<SIDE, SIDE> corner(p);
  const T *a = (const T *)p.a + corner.batch * p.strideA, *b = (const T *)p.b + corner.batch * p.strideB;
  int x = threadIdx.x % 16, y = threadIdx.x / 16;
  T sums[4][4] = {};
  for (i64 start = 0; start < p.k; start += DEPTH) {
    for (int i = threadIdx.x; i < SIDE * DEPTH; i += THREADS) {
      int line = i / DEPTH, depth = i % DEPTH;
      i64 row = corner.row + line, k = start + depth;
      left[depth][line / 4].at[line % 4] = row < p.m && k < p.k ? a[row * p.lda + k] : 0;
      if (!p.transposed) line = i % SIDE, depth = i / SIDE, k = start + depth;
      i64 column = corner.column + line, at = p.transposed ? column * p.ldb + k : k * p.ldb + column;
      right[depth][line / 4].at[line % 4] = column < p.n && k < p.k ? b[at] : 0;
    }
    __syncthreads();
#pragma unroll 4
    for (int depth = 0; depth < DEPTH; depth++) {
      Four<T> column = left[depth][y], row = right[depth][x];
#pragma unroll
      for (int i = 0; i < 16; i++) sums[i / 4][i % 4] += column.at[i / 4] * row.at[i % 4];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 16; i++) {
    i64 row = corner.row + y * 4 + i / 4, column = corner.column + x * 4 + i % 4;
    if (row < p.m && column < p.n) ((T *)p.c)[(corner.batch * p.m + row) * p.n + column] = sums[i / 4][i % 4];
  }
}
