// Products and attention with no tensor cores: for GPUs before sm_80, and shapes that the tuned kernels do not take.
#include "batch.cuh"
#include "exact-weights.cuh"
#include "routing.cuh"

constexpr int TOKENS = 4;

/** A warp has one row, for four tokens. With routing, `blockIdx.z` is the group. */
extern "C" __global__ void product(Matrix matrix, const Routing routing, const u16 *input, int inputStride, int tokens,
                                   float *output, int outputStride) {
  routing.start();
  awaitInputs();
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  int first = blockIdx.y * TOKENS;
  if (routing.groups) {
    const int2 span = routing.span(blockIdx.z);
    matrix.weights = routing.weights(blockIdx.z), first += span.x, tokens = span.y;
  }
  if (row >= matrix.rows || first >= tokens) return;
  float sums[TOKENS] = {};
  for (int column = 8 * threadIdx.x; column < matrix.columns; column += 256) {
    float weights[8];
    matrix.slice(row, column, weights);
#pragma unroll
    for (int i = 0; i < TOKENS; i++) {
      if (first + i >= tokens) break;
      const uint4 bits = *reinterpret_cast<const uint4 *>(input + u64(first + i) * inputStride + column);
      const float2 x[4] = {fromHalves(bits.x), fromHalves(bits.y), fromHalves(bits.z), fromHalves(bits.w)};
#pragma unroll
      for (int k = 0; k < 4; k++) sums[i] += weights[2 * k] * x[k].x + weights[2 * k + 1] * x[k].y;
    }
  }
#pragma unroll
  for (int i = 0; i < TOKENS; i++) {
    if (first + i >= tokens) break;
    const float sum = acrossWarp(sums[i], Sum());
    const Use target = routing.target(first + i);
    if (threadIdx.x == 0) output[u64(target.row) * outputStride + row] = sum * target.weight;
  }
}

/** A warp has one head of one token. It scores 32 keys at a time, one to a lane, then shares out their values. */
extern "C" __global__ void attend(const Attention p) {
  startNextKernel();
  awaitInputs();
  const Cache &cache = p.cache;
  const Token token = cache.token(blockIdx.x);
  const int lane = threadIdx.x, head = blockIdx.y, keyValueHead = head / (cache.heads / cache.keyValueHeads);
  const u32 *query = reinterpret_cast<const u32 *>(p.query(blockIdx.x, head));
  const int seen = p.firstSeen(token.position);
  float top = -1e30f, total = 0;
  float2 sums[4] = {};
  for (int first = seen / 32 * 32; first <= token.position; first += 32) {
    const u32 *keys = reinterpret_cast<const u32 *>(cache.key(token, keyValueHead, first));
    const int from = max(seen - first, 0), to = min(token.position + 1 - first, 32), pairs = cache.padded / 2;
    float score = NEGATIVE_INFINITY;
    if (lane >= from && lane < to) {
      score = 0;
      for (int i = 0; i < cache.headSize / 2; i++) {
        const float2 q = fromHalves(query[i]), k = fromHalves(keys[lane * pairs + i]);
        score += q.x * k.x + q.y * k.y;
      }
      score *= p.scale;
    }
    const float best = fmaxf(top, acrossWarp(score, Largest())), fade = power2(top - best), mine = power2(score - best);
    top = best;
    total = total * fade + acrossWarp(mine, Sum());
    for (float2 &sum : sums) sum.x *= fade, sum.y *= fade;
    for (int key = from; key < to; key++) {
      const float weight = __shfl_sync(~0u, mine, key);
#pragma unroll
      for (int i = 0; i < 4; i++) {
        if (32 * i >= pairs) break;
        const float2 value = fromHalves(keys[(PAGE + key) * pairs + 32 * i + lane]);
        sums[i].x += weight * value.x, sums[i].y += weight * value.y;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 4; i++) p.write(blockIdx.x, head, 64 * i + 2 * lane, sums[i].x / total, sums[i].y / total);
}
