// @target sm_80
// Products of 16-bit floats, summed in float32. Eight warps each make 64 by 64 elements of a tile,
// while cp.async brings in the next slices of the factors. Each line of a factor must start at a
// multiple of 16 bytes, and have a multiple of 8 elements.
#include "product.cuh"

// 96 KiB of shared memory, which every device from sm_80 on has.
constexpr int DEPTH = 32, STAGES = 4;
constexpr int ROWS = 128, COLUMNS = 256, THREADS = 256, STEPS = DEPTH / 16;
constexpr int A_BYTES = ROWS * DEPTH * 2, STAGE_BYTES = A_BYTES + COLUMNS * DEPTH * 2;

extern __shared__ uint4 stages[];

// LINES lines of WIDTH elements of a factor, on their way into shared memory in chunks of 16 bytes.
template <int LINES, int WIDTH> struct Slice {
  static constexpr int CHUNKS = WIDTH / 8, AT_ONCE = THREADS / CHUNKS, COPIES = LINES / AT_ONCE;
  const unsigned short *from;
  i64 jump;
  int linesLeft, widthLeft;
  u32 to;

  // Chunks are shuffled within a line, so that the eight lines of an ldmatrix share no bank.
  __device__ static u32 offset(int line, int chunk) {
    return (line * CHUNKS + (chunk ^ (CHUNKS < 8 ? line / 2 % 4 : line % 8))) * 16;
  }

  __device__ Slice(const void *matrix, i64 start, i64 leading, i64 lines, i64 width) {
    int line = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
    from = (const unsigned short *)matrix + start + line * leading + chunk * 8;
    jump = AT_ONCE * leading;
    linesLeft = lines - line;
    widthLeft = width - chunk * 8;
    to = offset(line, chunk);
  }

  // Queues one of `parts` shares of the slice. What lies outside the matrix arrives as zeros.
  __device__ void copy(u32 stage, int part, int parts) {
#pragma unroll
    for (int i = part; i < COPIES; i += parts) {
      int bytes = i * AT_ONCE < linesLeft && widthLeft > 0 ? 16 : 0;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(stage + to + i * AT_ONCE * CHUNKS * 16),
                   "l"(from + i * jump), "r"(bytes));
    }
  }

  __device__ void moveRight() { from += WIDTH, widthLeft -= WIDTH; }
  __device__ void moveDown() { from += jump * COPIES, linesLeft -= LINES; }
};

template <bool TRANSPOSE> __device__ void loadMatrices(u32 (&r)[4], u32 address) {
#define LDMATRIX(how)                                                          \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(address))
  if (TRANSPOSE) LDMATRIX(".trans");
  else LDMATRIX("");
}

template <bool BRAIN> __device__ void multiplyAdd(float (&c)[4], const u32 (&a)[4], const u32 *b) {
#define MMA(type)                                                                         \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "             \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"          \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if (BRAIN) MMA("bf16");
  else MMA("f16");
}

template <bool BRAIN> __device__ u32 pack(float low, float high) {
  u32 pair;
  if (BRAIN) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ void commit() { asm volatile("cp.async.commit_group;"); }

template <int PENDING> __device__ void awaitSlices() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
  __syncthreads();
}

template <bool BRAIN, bool TRANSPOSED> __device__ void multiply(const Product &p) {
  using A = Slice<ROWS, DEPTH>;
  using B = Slice<TRANSPOSED ? COLUMNS : DEPTH, TRANSPOSED ? DEPTH : COLUMNS>;
  Corner<ROWS, COLUMNS> corner(p);
  i64 rows = p.m - corner.row, columns = p.n - corner.column;
  A a(p.a, corner.batch * p.strideA + corner.row * p.lda, p.lda, rows, p.k);
  B b(p.b, corner.batch * p.strideB + corner.column * (TRANSPOSED ? p.ldb : 1), p.ldb,
      TRANSPOSED ? columns : p.k, TRANSPOSED ? p.k : columns);
  int lane = threadIdx.x % 32, top = threadIdx.x / 128 * 64, left = threadIdx.x / 32 % 4 * 64;
  u32 first = __cvta_generic_to_shared(stages), reading = first, writing = first;
  u32 fromA[2][4][4], fromB[2][4][4];
  float sums[4][8][4] = {};

  auto next = [&](u32 stage) { return stage == first + (STAGES - 1) * STAGE_BYTES ? first : stage + STAGE_BYTES; };
  auto fetch = [&](int part, int parts) {
    a.copy(writing, part, parts);
    b.copy(writing + A_BYTES, part, parts);
    if (part < parts - 1) return;
    commit();
    a.moveRight();
    TRANSPOSED ? b.moveRight() : b.moveDown();
    writing = next(writing);
  };
  auto loadStep = [&](int step) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
      loadMatrices<false>(fromA[step % 2][i], reading + A::offset(top + lane % 16, step * 2 + lane / 16) + i * 32 * DEPTH);
      u32 at = TRANSPOSED ? B::offset(left + lane / 16 * 8 + lane % 8, step * 2 + lane / 8 % 2) + i * 32 * DEPTH
                          : B::offset(lane % 16, left / 8 + i * 2 + lane / 16) + step * 32 * COLUMNS;
      loadMatrices<!TRANSPOSED>(fromB[step % 2][i], reading + A_BYTES + at);
    }
  };

#pragma unroll 1
  for (int stage = 0; stage < STAGES - 1; stage++) fetch(0, 1);
  awaitSlices<STAGES - 2>();
  loadStep(0);
#pragma unroll 1
  for (int slices = (p.k + DEPTH - 1) / DEPTH; slices > 0; slices--) {
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      if (step == STEPS - 1) awaitSlices<STAGES - 2>(), reading = next(reading);
      loadStep((step + 1) % STEPS);
      if (step < STEPS - 1) fetch(step, STEPS - 1);
#pragma unroll
      for (int i = 0; i < 32; i++) {
        int column = i / 4, row = column % 2 ? 3 - i % 4 : i % 4;
        multiplyAdd<BRAIN>(sums[row][column], fromA[step % 2][row], fromB[step % 2][column / 2] + column % 2 * 2);
      }
    }
  }

  // The tile goes out through shared memory, so that whole lines are written.
  awaitSlices<0>();
  using C = Slice<ROWS, COLUMNS>;
#pragma unroll
  for (int i = 0; i < 64; i++) {
    const float *pair = sums[i / 16][i % 8] + i / 8 % 2 * 2;
    u32 at = C::offset(top + lane / 4, left / 8 + i % 8) + i / 8 * 16 * COLUMNS;
    ((u32 *)stages)[at / 4 + lane % 4] = pack<BRAIN>(pair[0], pair[1]);
  }
  __syncthreads();
  for (int row = threadIdx.x / 32; row < ROWS && row < rows; row += THREADS / 32) {
    unsigned short *to = (unsigned short *)p.c + (corner.batch * p.m + corner.row + row) * p.n + corner.column + lane * 8;
    const uint4 *chunk = stages + C::offset(row, lane) / 16;
    if (lane * 8 + 8 <= columns && isAligned(to)) *(uint4 *)to = *chunk;
    else for (int i = 0; i < 8 && lane * 8 + i < columns; i++) to[i] = ((const unsigned short *)chunk)[i];
  }
}

extern "C" KERNEL(THREADS) matmul_float16(Product p) { multiply<false, false>(p); }
extern "C" KERNEL(THREADS) matmul_bfloat16(Product p) { multiply<true, false>(p); }
extern "C" KERNEL(THREADS) matmulTransposed_float16(Product p) { multiply<false, true>(p); }
extern "C" KERNEL(THREADS) matmulTransposed_bfloat16(Product p) { multiply<true, true>(p); }
