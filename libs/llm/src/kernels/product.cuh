// Weights times activations on tensor cores, for the format that FORMAT names.
//
// Weights are the A operand, 16 rows at a time, and tokens the 8 columns of B. The order of a sum is
// free, so each lane takes 8 neighbouring weights and activations as its share of two `mma`.
#include "routing.cuh"
#include "staged-weights.cuh"

using Row = StagedRow<FORMAT>;
constexpr int TILE_BYTES = 16 * Row::PITCH;

struct Product {
  /** Up to three matrices with the same input, whose outputs lie side by side. */
  const u8 *weights0, *weights1, *weights2;
  int rows0, rows1, rows2, columns;
  /** float16 [token][column], finite as far as the next multiple of 256 columns. */
  const u16 *input;
  int inputStride, tokens;
  /** float32 [blockIdx.z][token][row]: each z sums a share of the columns. */
  void *output;
  int outputStride;
  /** If set, the matrices are gate and up, and the output is their combination in float16. */
  int activation;
  Routing routing;

  /** The first row of input that a block has, and the one after its last. `index` counts groups, or runs of `size`. */
  DEVICE int2 spanOf(int index, int size) const {
    return routing.groups ? routing.span(index) : int2{index * size, min(index * size + size, tokens)};
  }

  DEVICE int chunkOfShare(u32 share) const {
    return u32(columns + Row::CHUNK - 1) / Row::CHUNK * share / gridDim.z;
  }
};

/** The two rows of a tile of 16 that this lane works on. */
struct TileRows {
  Row lower, upper;
  /** The lower row's place in the output, and how many rows the matrix has from there on. */
  int place, left;

  DEVICE void choose(const Product &p, int group, int tile) {
    const int g = threadIdx.x % 32 / 4;
    const u8 *weights = p.weights0, *second = p.weights1;
    if (p.routing.groups) weights = p.routing.weights(group), second = p.routing.weights(group, 1);
    int rows = p.rows0, before = 0;
    const auto skipTo = [&](const u8 *next, int nextRows) {
      if (p.activation || !nextRows || tile < (rows + 15) >> 4) return;
      tile -= (rows + 15) >> 4;
      before += rows;
      weights = next;
      rows = nextRows;
    };
    skipTo(second, p.rows1);
    if (before) skipTo(p.weights2, p.rows2);
    const int row = tile * (p.activation ? 8 : 16) + g;
    const u32 rowBytes = u32(p.columns) / FORMAT::BLOCK * FORMAT::BYTES;
    const auto clamped = [&](int index) { return u64(u32(min(index, rows - 1))) * rowBytes; };
    lower = {weights + clamped(row)};
    upper = {p.activation ? second + clamped(row) : weights + clamped(row + 8)};
    place = before + row;
    left = rows - row;
  }

  static DEVICE u32 placeIn(u32 slot, int half) { return slot + Row::placeOf(threadIdx.x % 32 / 4) + 8 * half * Row::PITCH; }

  DEVICE void copy(const Product &p, u32 slot, int chunk) const {
    lower.copy(placeIn(slot, 0), chunk, p.columns, threadIdx.x % 4);
    upper.copy(placeIn(slot, 1), chunk, p.columns, threadIdx.x % 4);
  }

  /** The A operands for the 32 columns of group `g`. The lower row's copy, from `chunk` on, went to `place`. */
  DEVICE void decode(u32 place, u32 pitch, int chunk, int g, uint4 (&a)[2]) const {
    const uint4 low = lower.decode(place, chunk, g, threadIdx.x % 4);
    const uint4 high = upper.decode(place + 8 * pitch, chunk, g, threadIdx.x % 4);
    a[0] = {low.x, high.x, low.y, high.y};
    a[1] = {low.z, high.z, low.w, high.w};
  }

  DEVICE void store(const Product &p, int token, int end, float low, float high) const {
    if (token >= end || left <= 0) return;
    const Use target = p.routing.target(token);
    const u32 at = (blockIdx.z * p.tokens + target.row) * p.outputStride + place;
    if (p.activation) {
      static_cast<u16 *>(p.output)[at] = toHalf(gated(p.activation, low, high));
    } else {
      static_cast<float *>(p.output)[at] = low * target.weight;
      if (left > 8) static_cast<float *>(p.output)[at + 8] = high * target.weight;
    }
  }

  DEVICE void store(const Product &p, int firstToken, int end, const float (&sums)[4]) const {
    const int token = firstToken + 2 * (threadIdx.x % 4);
    store(p, token, end, sums[0], sums[2]);
    store(p, token + 1, end, sums[1], sums[3]);
  }
};

/**
 * Up to 8 tokens. A block has one tile, and takes a run of it at a time: a chunk for each warp, with two
 * runs in flight. Each row of a run is copied in one piece, which wastes no part of a memory request.
 * Prefetching later blocks' weights into the L2 cache is slower, by 13% on an H100.
 */
extern "C" __global__ void __launch_bounds__(256, 4) product8(const Product p) {
  p.routing.start();
  const int warp = threadIdx.x / 32, warps = blockDim.x / 32, lane = threadIdx.x % 32;
  TileRows tile;
  const int2 span = p.spanOf(blockIdx.y, 8);
  const int tokens = span.y - span.x;
  tile.choose(p, blockIdx.y, blockIdx.x);
  if (tokens == 0) return;
  const int first = p.chunkOfShare(blockIdx.z), end = p.chunkOfShare(blockIdx.z + 1);
  // What the pitches have over whole lines keeps neighbouring rows in different banks.
  const u32 pitch = (warps * Row::BYTES + 127) / 128 * 128 + (FORMAT::BYTES == 2 ? 64 : 32);
  const u32 inputPitch = warps * 2 * Row::CHUNK + 64, slotBytes = 16 * pitch + tokens * inputPitch;
  const auto fetchWeights = [&](int run, u32 slot) {
    if (run >= end) return;
#pragma unroll 1
    for (int index = warp; index < 16; index += warps) {
      const u64 weights = __shfl_sync(~0u, u64((index < 8 ? tile.lower : tile.upper).weights), index % 8 * 4);
      Row{reinterpret_cast<const u8 *>(weights)}.copyRun(slot + index * pitch, run, min(end - run, warps), p.columns);
    }
  };
  const auto fetchInputs = [&](int run, u32 slot) {
    if (int(threadIdx.x) < min(end - run, warps) * (Row::CHUNK / 8)) {
#pragma unroll 1
      for (int token = 0; token < tokens; token++) {
        const u16 *input = p.input + u32((span.x + token) * p.inputStride + run * Row::CHUNK + 8 * threadIdx.x);
        copy16Cached(slot + 16 * pitch + token * inputPitch + 16 * threadIdx.x, input);
      }
    }
    commitCopies();
  };
  // The second run comes after the first commit, which would otherwise wait for it too.
  fetchWeights(first, 0);
  awaitInputs();
  fetchInputs(first, 0);
  fetchWeights(first + warps, slotBytes);
  fetchInputs(first + warps, slotBytes);

  const u32 place = lane / 4 * pitch + warp * Row::BYTES;
  const u32 input = 16 * pitch + min(lane / 4, tokens - 1) * inputPitch + warp * 2 * Row::CHUNK + lane % 4 * 16;
  float sums[2][4] = {};
  u32 slot = 0;
#pragma unroll 1
  for (int run = first; run < end; run += warps, slot = slotBytes - slot) {
    awaitCopies<1>();
    __syncthreads();
    if (run + warp < end) {
#pragma unroll
      for (int g = 0; g < Row::CHUNK / 32; g++) {
        uint4 a[2];
        tile.decode(slot + place, pitch, run, g, a);
        const uint4 b = inShared<uint4>(slot + input + 64 * g);
        mma(sums[0], a[0], b.x, b.y);
        mma(sums[1], a[1], b.z, b.w);
      }
    }
    __syncthreads();
    fetchWeights(run + 2 * warps, slot);
    fetchInputs(run + 2 * warps, slot);
  }

  const auto share = [&](int of) -> float4 & { return inShared<float4>(16 * (32 * of + lane)); };
  share(warp) = {sums[0][0] + sums[1][0], sums[0][1] + sums[1][1], sums[0][2] + sums[1][2], sums[0][3] + sums[1][3]};
  __syncthreads();
  if (warp > 0) return;
  float total[4] = {};
#pragma unroll 4
  for (int of = 0; of < warps; of++) {
    const float4 part = share(of);
    total[0] += part.x, total[1] += part.y, total[2] += part.z, total[3] += part.w;
  }
  tile.store(p, span.x, span.y, total);
}

/**
 * Each warp has two tiles of its own, and the block shares `TOKENS` inputs. Both arrive `AHEAD` steps
 * early, where a step is as many columns as 16 KiB of inputs hold, or a chunk if that is less.
 */
template <int TOKENS, int AHEAD> DEVICE void multiplyTiles(const Product &p) {
  constexpr int STEP = 8192 / TOKENS < Row::CHUNK ? 8192 / TOKENS : Row::CHUNK, STEPS = Row::CHUNK / STEP;
  constexpr int INPUT_BYTES = TOKENS * STEP * 2, SLOTS = STEPS > 1 ? 2 : AHEAD + 1;
  p.routing.start();
  const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  // Blocks that run together share their weights, which are the larger input.
  const int2 span = p.spanOf(blockIdx.x, TOKENS);
  if (span.x == span.y) return;
  TileRows tiles[2];
  for (int i = 0; i < 2; i++) tiles[i].choose(p, blockIdx.x, 2 * (blockIdx.y * (blockDim.x / 32) + warp) + i);
  const u32 first = p.chunkOfShare(blockIdx.z) * STEPS, end = p.chunkOfShare(blockIdx.z + 1) * STEPS;

  const auto weightSlot = [&](u32 step, int i) {
    return (AHEAD + 1) * INPUT_BYTES + ((warp * SLOTS + step / STEPS % SLOTS) * 2 + i) * TILE_BYTES;
  };
  // Odd tokens swap neighbouring groups, so that two tokens' reads cover all banks.
  const auto inputPlace = [](u32 step, u32 token, u32 piece) {
    return step % (AHEAD + 1) * INPUT_BYTES + token * (STEP * 2) + (piece ^ token % 2 * 4) * 16;
  };
  const auto fetchWeights = [&](u32 step) {
    if (step >= end || step % STEPS) return;
    for (int i = 0; i < 2; i++) tiles[i].copy(p, weightSlot(step, i), step / STEPS);
  };
  const auto fetchInputs = [&](u32 step) {
    const u32 piece = threadIdx.x % (STEP / 8);
    if (step < end) {
#pragma unroll 4
      for (u32 token = threadIdx.x / (STEP / 8); token < TOKENS; token += blockDim.x / (STEP / 8)) {
        const u32 at = min(span.x + token, span.y - 1) * p.inputStride + step * STEP + piece * 8;
        copy16(inputPlace(step, token, piece), p.input + at);
      }
    }
    commitCopies();
  };
#pragma unroll 1
  for (int i = 0; i < AHEAD; i++) fetchWeights(first + i);
  awaitInputs();
#pragma unroll 1
  for (int i = 0; i < AHEAD; i++) fetchInputs(first + i);

  float sums[2][TOKENS / 8][4] = {};
#pragma unroll 1
  for (u32 step = first; step < end; step++) {
    awaitCopies<AHEAD - 1>();
    __syncthreads();
    fetchWeights(step + AHEAD);
    fetchInputs(step + AHEAD);
#pragma unroll
    for (int g = 0; g < STEP / 32; g++) {
      uint4 a[2][2];
#pragma unroll
      for (int i = 0; i < 2; i++)
        tiles[i].decode(TileRows::placeIn(weightSlot(step, i), 0), Row::PITCH, step / STEPS, step % STEPS * (STEP / 32) + g, a[i]);
      const uint4 *input = &inShared<uint4>(inputPlace(step, lane / 4, 4 * g + lane % 4));
#pragma unroll
      for (int n = 0; n < TOKENS / 8; n++) {
        const uint4 b = input[n * STEP];
        for (int i = 0; i < 2; i++) mma(sums[i][n], a[i][0], b.x, b.y);
        for (int i = 0; i < 2; i++) mma(sums[i][n], a[i][1], b.z, b.w);
      }
    }
  }

  // Through shared memory, so that the code that stores is a loop rather than 128 copies of it.
  __syncthreads();
  constexpr int AT_ONCE = TOKENS < 64 ? TOKENS / 8 : 8;
  float4 *parked = &inShared<float4>((warp * AT_ONCE * 32 + lane) * 16);
#pragma unroll
  for (int i = 0; i < 2; i++) {
#pragma unroll
    for (int from = 0; from < TOKENS / 8; from += AT_ONCE) {
#pragma unroll
      for (int n = 0; n < AT_ONCE; n++) {
        const float(&four)[4] = sums[i][from + n];
        parked[32 * n] = {four[0], four[1], four[2], four[3]};
      }
#pragma unroll 2
      for (int n = 0; n < AT_ONCE; n++) {
        const float4 four = parked[32 * n];
        tiles[i].store(p, span.x + 8 * (from + n), span.y, {four.x, four.y, four.z, four.w});
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(256, 2) product32(const Product p) { multiplyTiles<32, 1>(p); }
extern "C" __global__ void __launch_bounds__(256, 1) product128(const Product p) { multiplyTiles<128, 2>(p); }
