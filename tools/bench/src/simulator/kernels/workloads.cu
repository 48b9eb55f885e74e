extern "C" __global__ void saxpy(float a, const float *x, float *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

constexpr int TILE = 16;

// n must be a multiple of TILE.
extern "C" __global__ void matmul(const float *a, const float *b, float *c, int n) {
  __shared__ float aTile[TILE][TILE], bTile[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    aTile[y][x] = a[row * n + start + x];
    bTile[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += aTile[y][k] * bTile[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}
