// The steps between the matrix products. Each also adds up the shares and the bias of the product before it.
#include "batch.cuh"
#include "exact-weights.cuh"
#include "shares.cuh"

/** A block for each token. `latest` is the token last sampled for each slot. */
extern "C" __global__ void embed(const Matrix table, const Token *tokens, const int *latest, float scale, float *residual) {
  startNextKernel();
  awaitInputs();
  const Token token = tokens[blockIdx.x];
  const int row = token.id < 0 ? latest[token.slot] : token.id;
  for (int column = 8 * threadIdx.x; column < table.columns; column += 8 * blockDim.x) {
    float weights[8];
    table.slice(row, column, weights);
#pragma unroll
    for (int i = 0; i < 8; i++)
      if (column + i < table.columns) residual[u64(blockIdx.x) * table.columns + column + i] = weights[i] * scale;
  }
}

struct Norm {
  float epsilon, offset;

  DEVICE float factor(float squares, int length) const { return rsqrtf(__fdividef(squares, length) + epsilon); }
};

/**
 * Adds a product (normalised by `addedNorm`, if there is one) to the residual, and writes the result
 * normalised by `weights`, if there are any. A block has one token, or the one that `chosen` names, and
 * its row of float32 in shared memory. The product has a row for every token, or one for each block.
 */
extern "C" __global__ void __launch_bounds__(1024)
    normalize(float *residual, int width, const int *chosen, const Shares added, const Vector bias,
              const Vector addedNorm, const Vector weights, const Norm norm, u16 *output, int stride) {
  startNextKernel();
  float4 *row = reinterpret_cast<float4 *>(shared);
  const int token = chosen ? chosen[blockIdx.x] : blockIdx.x;
  float4 *state = reinterpret_cast<float4 *>(residual + u64(token) * width);
  const auto four = [](const Vector &v, int i, float plus) -> float4 {
    return {v[4 * i] + plus, v[4 * i + 1] + plus, v[4 * i + 2] + plus, v[4 * i + 3] + plus};
  };
  const auto squared = [](float4 v) { return v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w; };
  const auto product = [&](int i) -> float4 {
    float sums[4];
    added.sum(added.tokens == gridDim.x ? blockIdx.x : token, 4 * i, sums);
    const float4 b = row[i];
    return {sums[0] + b.x, sums[1] + b.y, sums[2] + b.z, sums[3] + b.w};
  };
#define EACH_FOUR _Pragma("unroll 1") for (int i = threadIdx.x; i < width / 4; i += blockDim.x)
  EACH_FOUR row[i] = four(bias, i, 0);
  const float4 firstGain = four(weights, min(int(threadIdx.x), width / 4 - 1), norm.offset);
  awaitInputs();

  float squares = 0, factor = 0;
  if (addedNorm.values) {
    EACH_FOUR squares += squared(row[i] = product(i));
    factor = norm.factor(acrossBlock(squares, Sum()), width);
    squares = 0;
  }
  EACH_FOUR {
    const float4 old = state[i];
    float4 v;
    if (addedNorm.values) {
      const float4 gain = four(addedNorm, i, norm.offset), raw = row[i];
      v = {raw.x * factor * gain.x, raw.y * factor * gain.y, raw.z * factor * gain.z, raw.w * factor * gain.w};
    } else {
      v = product(i);
    }
    squares += squared(state[i] = row[i] = {old.x + v.x, old.y + v.y, old.z + v.z, old.w + v.w});
  }
  if (!weights.values) return;
  factor = norm.factor(acrossBlock(squares, Sum()), width);
  EACH_FOUR {
    const float4 v = row[i], gain = i == threadIdx.x ? firstGain : four(weights, i, norm.offset);
    reinterpret_cast<uint2 *>(output + u64(blockIdx.x) * stride)[i] = {
        toHalves(v.x * factor * gain.x, v.y * factor * gain.y), toHalves(v.z * factor * gain.z, v.w * factor * gain.w)};
  }
}

/** The queries, keys or values of all heads, as a product left them. */
struct Heads {
  Shares shares;
  Vector bias, norm;
};

struct Rope {
  const float *frequencies;
  float scale;
  /** Whether an element turns with the one half a head away, rather than with its neighbour. */
  int halves;
};

/**
 * Normalises and rotates queries and keys, and puts keys and values in the cache. A thread has one pair
 * of elements in each of its heads, and `blockDim.x` is half the padded head. Pairs are stored side by
 * side, which changes no score.
 */
template <int HEADS>
DEVICE void rotateHeads(const Cache &cache, const Heads &query, const Heads &key, const Heads &value,
                        const Rope &rope, const Norm &norm, u16 *queries) {
  __shared__ float squaresOfWarps[32][HEADS];
  startNextKernel();
  const Token token = cache.token(blockIdx.x);
  const int pair = threadIdx.x, index = (blockIdx.y * blockDim.y + threadIdx.y) * HEADS;
  const bool isQuery = index < cache.heads, isValue = index >= cache.heads + cache.keyValueHeads;
  const int head = isQuery ? index : index - cache.heads - isValue * cache.keyValueHeads;
  const Heads source = isQuery ? query : isValue ? value : key;
  const bool exists = isQuery || head < cache.keyValueHeads, real = exists && 2 * pair < cache.headSize;
  const bool apart = rope.halves && !isValue;
  const int at[2] = {apart ? pair : 2 * pair, apart ? pair + cache.headSize / 2 : 2 * pair + 1};

  float x[HEADS][2] = {}, gain[2] = {}, sine = 0, cosine = 1;
  u16 *target = queries + u64(blockIdx.x * cache.heads + head) * cache.padded;
  if (exists && !isQuery) target = cache.key(token, head, token.position) + isValue * PAGE * cache.padded;
#define EACH_HEAD _Pragma("unroll") for (int h = 0; h < HEADS; h++)
  if (real) {
    for (int i = 0; i < 2; i++) gain[i] = source.norm[at[i]] + norm.offset;
    if (source.bias.values) EACH_HEAD for (int i = 0; i < 2; i++) x[h][i] = source.bias[(head + h) * cache.headSize + at[i]];
    if (!isValue) {
      // The angle is rounded to float32, as in training. 2 pi is taken away in two parts, to lose no more.
      const float angle = __fmul_rn(token.position, rope.frequencies[pair]), turns = rintf(angle * 0.159154943f);
      __sincosf(fmaf(turns, 1.74845560e-7f, fmaf(turns, -6.28318548f, angle)), &sine, &cosine);
      sine *= rope.scale, cosine *= rope.scale;
    }
  }
  awaitInputs();

  if (real) {
    const Shares &shares = source.shares;
#pragma unroll 4 / HEADS
    for (int share = 0; share < shares.count; share++) {
      const float *row = shares.values + u32((share * shares.tokens + blockIdx.x) * shares.stride + head * cache.headSize);
      EACH_HEAD x[h][0] += row[h * cache.headSize + at[0]], x[h][1] += row[h * cache.headSize + at[1]];
    }
  }
  if (query.norm.values || key.norm.values) {
    const int firstWarp = threadIdx.y * (blockDim.x / 32);
    EACH_HEAD {
      const float squares = acrossWarp(x[h][0] * x[h][0] + x[h][1] * x[h][1], Sum());
      if (pair % 32 == 0) squaresOfWarps[firstWarp + pair / 32][h] = squares;
    }
    __syncthreads();
    if (source.norm.values) EACH_HEAD {
      float squares = 0;
#pragma unroll 1
      for (int warp = 0; warp < blockDim.x / 32; warp++) squares += squaresOfWarps[firstWarp + warp][h];
      for (int i = 0; i < 2; i++) x[h][i] *= norm.factor(squares, cache.headSize) * gain[i];
    }
  }
  if (exists) EACH_HEAD {
    reinterpret_cast<u32 *>(target + h * (isQuery ? 1 : 2 * PAGE) * cache.padded)[pair] =
        toHalves(x[h][0] * cosine - x[h][1] * sine, x[h][0] * sine + x[h][1] * cosine);
  }
}

extern "C" __global__ void rotate(const Cache cache, const Heads query, const Heads key, const Heads value,
                                  const Rope rope, const Norm norm, u16 *queries) {
  rotateHeads<1>(cache, query, key, value, rope, norm, queries);
}

/** For prompts, where the KV heads are a multiple of 4. */
extern "C" __global__ void rotate4(const Cache cache, const Heads query, const Heads key, const Heads value,
                                   const Rope rope, const Norm norm, u16 *queries) {
  rotateHeads<4>(cache, query, key, value, rope, norm, queries);
}

/** For a gate and an up projection that one product could not combine. */
extern "C" __global__ void activate(const Shares gate, const Vector gateBias, const Shares up, const Vector upBias,
                                    int activation, int width, u16 *output, int stride) {
  startNextKernel();
  awaitInputs();
  const int column = blockIdx.y * blockDim.x + threadIdx.x;
  if (column >= width) return;
  float g[1], u[1];
  gate.sum(blockIdx.x, column, g);
  up.sum(blockIdx.x, column, u);
  output[u64(blockIdx.x) * stride + column] = toHalf(gated(activation, g[0] + gateBias[column], u[0] + upBias[column]));
}
