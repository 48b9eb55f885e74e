// Flash attention over the paged cache, on tensor cores, for heads padded to HEAD.
//
// The query heads that share a KV head are rows of one matrix, so each key is read once for them all.
#include "batch.cuh"
#include "tensor-core.cuh"

constexpr int ROW_BYTES = HEAD * 2, PIECES = HEAD / 8;

/** Where 16 bytes of a key or value lie. The swizzle puts a column's pieces in different banks. */
DEVICE u32 placeOf(u32 row, u32 piece) { return row * ROW_BYTES + (piece ^ row % 8) * 16; }

/** Copies `KEYS` keys, then their values. Those from `count` on were never written, and arrive as zeros. */
template <int KEYS, int THREADS> DEVICE void copyKeys(u32 buffer, const u16 *keys, int count, u32 thread) {
#pragma unroll
  for (u32 i = 0; i < KEYS * PIECES; i += THREADS) {
    const u32 row = i / PIECES + thread / PIECES, place = buffer + placeOf(row, thread % PIECES);
    const int bytes = int(row) < count ? 16 : 0;
    copy16(place, keys + 8 * thread + 8 * i, bytes);
    copy16(place + KEYS * ROW_BYTES, keys + 8 * thread + 8 * i + PAGE * HEAD, bytes);
  }
  commitCopies();
}

/** A warp's 16 queries and their running softmax. A lane has rows `lane / 4` and 8 more. */
struct Queries {
  uint4 query[HEAD / 16];
  float sums[PIECES][4] = {};
  float top[2] = {-1e30f, -1e30f}, total[2] = {};

  DEVICE Queries(const u16 *lower, const u16 *upper) {
    const u32 *low = reinterpret_cast<const u32 *>(lower) + threadIdx.x % 4;
    const u32 *high = reinterpret_cast<const u32 *>(upper) + threadIdx.x % 4;
#pragma unroll
    for (int k = 0; k < HEAD / 16; k++) query[k] = {low[8 * k], high[8 * k], low[8 * k + 4], high[8 * k + 4]};
  }

  /** Takes in the keys of a buffer. `ahead` is each row's position, less that of the first key. */
  template <int KEYS> DEVICE void attend(const Attention &p, u32 buffer, const int (&ahead)[2]) {
    const u32 lane = threadIdx.x % 32;
    float scores[KEYS / 8][4] = {};
#pragma unroll
    for (int k = 0; k < HEAD / 32; k++) {
#pragma unroll
      for (int n = 0; n < KEYS / 8; n++) {
        const uint4 b = loadMatrices<false>(buffer + placeOf(lane % 8, 4 * k + lane / 8) + 8 * n * ROW_BYTES);
        mma(scores[n], query[2 * k], b.x, b.y);
        mma(scores[n], query[2 * k + 1], b.z, b.w);
      }
    }

#pragma unroll
    for (int row = 0; row < 2; row++) {
      if (ahead[row] < KEYS - 1 || ahead[row] >= p.window) {
#pragma unroll
        for (int i = 0; i < KEYS / 4; i++) {
          const u32 distance = ahead[row] - (i / 2 * 8 + lane % 4 * 2 + i % 2);
          if (distance >= u32(p.window)) scores[i / 2][2 * row + i % 2] = NEGATIVE_INFINITY;
        }
      }
      float best = NEGATIVE_INFINITY;
#pragma unroll
      for (int i = 0; i < KEYS / 4; i++) best = fmaxf(best, scores[i / 2][2 * row + i % 2]);
      best = fmaxf(top[row], acrossWarp<4>(best, Largest()) * p.scale);
      const float fade = power2(top[row] - best);
      top[row] = best;
      total[row] *= fade;
#pragma unroll
      for (int i = 0; i < KEYS / 4; i++) {
        float &score = scores[i / 2][2 * row + i % 2];
        total[row] += score = power2(score * p.scale - best);
      }
#pragma unroll
      for (int n = 0; n < PIECES; n++) sums[n][2 * row] *= fade, sums[n][2 * row + 1] *= fade;
    }

#pragma unroll
    for (int k = 0; k < KEYS / 16; k++) {
      const float(&left)[4] = scores[2 * k], (&right)[4] = scores[2 * k + 1];
      const uint4 a = {toHalves(left[0], left[1]), toHalves(left[2], left[3]), toHalves(right[0], right[1]),
                       toHalves(right[2], right[3])};
#pragma unroll
      for (int n = 0; n < PIECES / 2; n++) {
        const uint4 b = loadMatrices<true>(buffer + placeOf(lane % 16, 2 * n + lane / 16) + (KEYS + 16 * k) * ROW_BYTES);
        mma(sums[2 * n], a, b.x, b.y);
        mma(sums[2 * n + 1], a, b.z, b.w);
      }
    }
  }
};

/** A block has a tile of a prompt: up to 128 rows of tokens and heads, for the KV head `blockIdx.x`. */
extern "C" __global__ void __launch_bounds__(256, 1) attendPrompt(const Attention p, const Tile *tiles) {
  constexpr int KEYS = HEAD > 128 ? 32 : 64, BUFFER = 2 * KEYS * ROW_BYTES;
  startNextKernel();
  // The last tiles have the most keys, so they start first.
  const Tile tile = tiles[gridDim.y - 1 - blockIdx.y];
  const Token token = p.cache.token(tile.first);
  const int group = p.cache.heads / p.cache.keyValueHeads, end = token.position + tile.tokens;
  const int firstRow = threadIdx.x / 32 * 16, rows = tile.tokens * group;
  int offset[2], head[2];
  for (int i = 0; i < 2; i++) {
    const int row = min(firstRow + int(threadIdx.x % 32 / 4) + 8 * i, rows - 1);
    offset[i] = row / group;
    head[i] = blockIdx.x * group + row % group;
  }
  const auto fetch = [&](int key) {
    copyKeys<KEYS, 256>(key / KEYS % 2 * BUFFER, p.cache.key(token, blockIdx.x, key), end - key, threadIdx.x);
  };
  awaitInputs();

  const int first = p.firstSeen(token.position) / KEYS * KEYS;
  fetch(first);
  Queries queries(p.query(tile.first + offset[0], head[0]), p.query(tile.first + offset[1], head[1]));
#pragma unroll 1
  for (int key = first; key < end; key += KEYS) {
    awaitCopies<0>();
    __syncthreads();
    if (key + KEYS < end) fetch(key + KEYS);
    const int ahead = token.position - key;
    if (firstRow < rows) queries.attend<KEYS>(p, key / KEYS % 2 * BUFFER, {ahead + offset[0], ahead + offset[1]});
  }

#pragma unroll
  for (int i = 0; i < 2; i++) {
    const float share = __fdividef(1, acrossWarp<4>(queries.total[i], Sum()));
    if (firstRow + threadIdx.x % 32 / 4 + 8 * i >= rows) continue;
#pragma unroll
    for (int n = 0; n < PIECES; n++) {
      p.write(tile.first + offset[i], head[i], 8 * n + threadIdx.x % 4 * 2, queries.sums[n][2 * i] * share,
              queries.sums[n][2 * i + 1] * share);
    }
  }
}

/** Two elements of a head's output, over some of the keys. */
struct __align__(16) Partial {
  float top, total, low, high;

  DEVICE void add(const Partial &other) {
    const float best = fmaxf(top, other.top), mine = power2(top - best), theirs = power2(other.top - best);
    *this = {best, total * mine + other.total * theirs, low * mine + other.low * theirs, high * mine + other.high * theirs};
  }
};

/**
 * One token `blockIdx.z`, for the KV head `blockIdx.y`, which has at most 16 query heads. Its keys are
 * dealt 16 at a time to the warps of as many blocks as they keep busy, and the last block to end joins
 * their results. `arrivals` starts and ends as zeros.
 */
extern "C" __global__ void __launch_bounds__(256, HEAD > 128 ? 1 : 2)
    attendToken(const Attention p, Partial *partials, u32 *arrivals) {
  constexpr int KEYS = 16, BUFFER = 2 * KEYS * ROW_BYTES;
  __shared__ float2 softmaxes[8][16];
  startNextKernel();
  const int warp = threadIdx.x / 32, warps = blockDim.x / 32, lane = threadIdx.x % 32;
  const Token token = p.cache.token(blockIdx.z);
  const int group = p.cache.heads / p.cache.keyValueHeads, firstHead = blockIdx.y * group;
  const int start = p.firstSeen(token.position) / KEYS * KEYS, end = token.position + 1;
  const int blocks = min(gridDim.x, (end - start - 1) / (2 * warps * KEYS) + 1);
  if (blockIdx.x >= blocks) return;
  const int first = start + (blockIdx.x * warps + warp) * KEYS, stride = blocks * warps * KEYS;

  // The L2 cache is coherent, so this is safe while the newest key is still being written.
  for (int key = first; key < min(end, first + 2 * stride); key += stride) {
    const u16 *keys = p.cache.key(token, blockIdx.y, key);
    for (int at = 64 * lane; at < KEYS * HEAD; at += 64 * 32) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(keys + at)));
      asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(keys + at + PAGE * HEAD)));
    }
  }
  const auto fetch = [&](int key) {
    if (key < end) copyKeys<KEYS, 32>(warp * BUFFER, p.cache.key(token, blockIdx.y, key), end - key, lane);
  };
  awaitInputs();

  fetch(first);
  Queries queries(p.query(blockIdx.z, firstHead + min(lane / 4, group - 1)),
                  p.query(blockIdx.z, firstHead + min(lane / 4 + 8, group - 1)));
#pragma unroll 1
  for (int key = first; key < end; key += stride) {
    awaitCopies<0>();
    __syncwarp();
    queries.attend<KEYS>(p, warp * BUFFER, {token.position - key, token.position - key});
    __syncwarp();
    fetch(key + stride);
  }

  const auto sumsOf = [](int warp, u32 row, u32 pair) -> float2 & {
    return inShared<float2>(warp * BUFFER + row * HEAD * 4 + (pair ^ row % 4 * 4) * 8);
  };
#pragma unroll
  for (int i = 0; i < 2; i++) {
    const int row = lane / 4 + 8 * i;
    const float total = acrossWarp<4>(queries.total[i], Sum());
    if (row >= group) continue;
    if (lane % 4 == 0) softmaxes[warp][row] = {queries.top[i], total};
#pragma unroll
    for (int n = 0; n < PIECES; n++)
      sumsOf(warp, row, 4 * n + lane % 4) = {queries.sums[n][2 * i], queries.sums[n][2 * i + 1]};
  }
  __syncthreads();

  const u32 pairs = group * HEAD / 2, unit = blockIdx.z * gridDim.y + blockIdx.y;
  partials += unit * gridDim.x * pairs;
  const auto finish = [&](u32 i, const Partial &all) {
    const float share = __fdividef(1, all.total);
    p.write(blockIdx.z, firstHead + i / (HEAD / 2), i % (HEAD / 2) * 2, all.low * share, all.high * share);
  };
  for (u32 i = threadIdx.x; i < pairs; i += blockDim.x) {
    Partial ofBlock = {-1e30f};
#pragma unroll 4
    for (int of = 0; of < warps; of++) {
      const float2 softmax = softmaxes[of][i / (HEAD / 2)], sums = sumsOf(of, i / (HEAD / 2), i % (HEAD / 2));
      ofBlock.add({softmax.x, softmax.y, sums.x, sums.y});
    }
    if (blocks == 1) finish(i, ofBlock);
    else partials[blockIdx.x * pairs + i] = ofBlock;
  }
  if (blocks == 1) return;

  __threadfence();
  __syncthreads();
  if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(arrivals + unit, blocks - 1) == blocks - 1)) return;
  __threadfence();
  for (u32 i = threadIdx.x; i < pairs; i += blockDim.x) {
    Partial all = {-1e30f};
#pragma unroll 16
    for (int of = 0; of < blocks; of++) all.add(partials[of * pairs + i]);
    finish(i, all);
  }
}
