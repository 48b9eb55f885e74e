#include "common.cuh"

// A batch of products c = a * b. The rows of a and c are contiguous. So are the rows of b, or with
// `transposed` its columns. Distances are in elements.
struct Product {
  const void *a, *b;
  void *c;
  i64 m, n, k, lda, ldb, strideA, strideB;
  u32 transposed;
};

// Which tile of which product a block makes.
template <int ROWS, int COLUMNS> struct Corner {
  i64 batch, row, column;

  __device__ Corner(const Product &p) {
    u32 across = (p.n + COLUMNS - 1) / COLUMNS, down = (p.m + ROWS - 1) / ROWS;
    batch = blockIdx.x / across / down;
    row = i64(blockIdx.x / across % down) * ROWS;
    column = i64(blockIdx.x % across) * COLUMNS;
  }
};
