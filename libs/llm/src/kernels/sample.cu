// Chooses each sequence's next token. A block has one row of logits.
#include "device.cuh"

/** As engine/batch.ts writes it. */
struct __align__(16) Choice {
  int slot, position;
  u32 seedLow, seedHigh;
  float temperature;
  u32 topK;
  float topP, minP, repetition, frequency, presence;
  /** How many alternatives to report, or -1 for no log-probabilities at all. */
  int alternatives;
  /** Where the bits of allowed tokens start, in words from the start of the batch, or 0. */
  int mask;
  /** Which entry of `results` to start at, or -1 to choose nothing. */
  int result;
};

/** The chosen token, which is -1 if no logit was a number, and then the alternatives. */
struct Scored {
  int token;
  float logprob;
};

/** In a token's count, the rest of which is how often it was generated. */
constexpr u32 IN_PROMPT = 1u << 31;
constexpr int BINS = 2048;

struct Scores {
  const float *values;
  int count;
  /** The highest rank among this thread's own tokens, at the last call of `best`. */
  float peak;
  /** Which of the row's fours this thread has, `blockDim.x` apart. */
  int first = threadIdx.x, end = count / 4;

  /** Visits this thread's tokens. Rows are padded to a multiple of 4. */
  template <class Visit> DEVICE void each(Visit visit) const {
#pragma unroll 4
    for (int i = first; i < end; i += blockDim.x) {
      const float4 four = reinterpret_cast<const float4 *>(values)[i];
      visit(4 * i, four.x), visit(4 * i + 1, four.y), visit(4 * i + 2, four.z), visit(4 * i + 3, four.w);
    }
    const int rest = count / 4 * 4 + threadIdx.x;
    if (rest < count) visit(rest, values[rest]);
  }

  /** The token whose `rank` is highest, and of equals the first, or -1 if none is above -infinity. */
  template <class Rank> DEVICE int best(Rank rank) {
    peak = NEGATIVE_INFINITY;
    int token = -1;
    each([&](int i, float value) {
      const float ranked = rank(i, value);
      if (ranked > peak) peak = ranked, token = i;
    });
    const u32 bits = __float_as_uint(peak + 0), ordered = bits ^ (int(bits) >> 31 | 1u << 31);
    return ~u32(acrossBlock(u64(ordered) << 32 | ~u32(token), Largest()));
  }

  template <class Term> DEVICE float sum(Term term) const {
    float total = 0;
    each([&](int, float value) { total += term(value); });
    return acrossBlock(total, Sum());
  }
};

/** How far below the best token another is: 2^27 steps for each factor of e in probability. */
struct Depth {
  float top, inverseTemperature;
  /** Tokens less likely than the best by e^32 are never chosen. */
  static constexpr u32 FLOOR = 0xfffffffe;

  DEVICE float logarithm(float value) const { return (value - top) * inverseTemperature; }
  DEVICE float odds(float value) const { return power2(logarithm(value) * LOG2_E); }
  DEVICE u32 operator()(float value) const { return __float2uint_rz(logarithm(value) * -0x1p27f); }

  /** Leaves out this thread's tokens before the first within `limit` and after the last. Nearly all threads have none. */
  DEVICE void narrow(u32 limit, Scores &scores) const {
    int first = scores.end, last = -1;
    if ((*this)(scores.peak) <= limit)
      scores.each([&](int i, float value) { if ((*this)(value) <= limit) first = min(first, i / 4), last = i / 4; });
    scores.first = first, scores.end = min(scores.end, last + 1);
  }
};

/**
 * The least depth, up to `limit`, at which the tokens so far weigh `wanted`, found 11 bits at a time.
 * Weights are integers so that the order of the atomic additions changes nothing. With `peaksOnly` it
 * counts one token for each thread, which gives a bound at almost no cost.
 */
template <class Weigh>
DEVICE u32 cutOff(const Scores &scores, bool peaksOnly, Depth depthOf, u32 limit, u32 wanted, Weigh weigh) {
  __shared__ u32 bins[BINS], ofWarps[32], found[2];
  const int each = BINS / blockDim.x, lane = threadIdx.x % 32;
  u32 from = 0;
#pragma unroll 1
  for (int shift = 21; shift > -11; shift -= 11) {
    const int bits = max(shift, 0);
    for (int i = 0; i < each; i++) bins[threadIdx.x * each + i] = 0;
    __syncthreads();
    const auto tally = [&](int, float value) {
      const u32 depth = depthOf(value), bin = (depth - from) >> bits;
      if (depth >= from && depth <= limit && bin < BINS) atomicAdd(bins + bin, weigh(value));
    };
    if (peaksOnly) tally(0, scores.peak);
    else scores.each(tally);
    __syncthreads();

    u32 mine = 0;
    for (int i = 0; i < each; i++) mine += bins[threadIdx.x * each + i];
    u32 upTo = mine;
    for (int step = 1; step < 32; step *= 2) {
      const u32 below = __shfl_up_sync(~0u, upTo, step);
      if (lane >= step) upTo += below;
    }
    if (lane == 31) ofWarps[threadIdx.x / 32] = upTo;
    __syncthreads();
    u32 before = upTo - mine + acrossWarp(lane < threadIdx.x / 32 ? ofWarps[lane] : 0, Sum());
    const bool here = before < wanted && wanted <= before + mine;
    if (here) {
      u32 bin = threadIdx.x * each;
      while (before + bins[bin] < wanted) before += bins[bin++];
      found[0] = bin, found[1] = before;
    }
    if (!__syncthreads_or(here)) return limit;
    from += found[0] << bits;
    wanted -= found[1];
    limit = min(limit, from + ((1u << bits) - 1));
    if (peaksOnly) break;
  }
  return limit;
}

DEVICE u32 scramble(u32 x) {
  x = (x ^ x >> 16) * 0x85ebca6b;
  x = (x ^ x >> 13) * 0xc2b2ae35;
  return x ^ x >> 16;
}

/**
 * Adds Gumbel noise to each token that the filters leave, and takes the best. The noise depends only on
 * the seed, the position and the token, so a batch or a pre-emption does not change it.
 */
DEVICE int draw(Scores scores, const Choice &choice, float top) {
  const Depth depthOf{top, 1 / choice.temperature};
  u32 limit = Depth::FLOOR;
#pragma unroll 1
  for (int round = 0; choice.topK && round < 2; round++) {
    limit = cutOff(scores, round == 0, depthOf, limit, choice.topK, [](float) { return 1u; });
    depthOf.narrow(limit, scores);
  }
  if (choice.topP < 1) {
    const float unit = 0x1p31f / scores.sum([&](float value) { return depthOf(value) <= limit ? depthOf.odds(value) : 0; });
    limit = cutOff(scores, false, depthOf, limit, max(u32(choice.topP * 0x1p31f), 1),
                   [&](float value) { return __float2uint_rn(depthOf.odds(value) * unit); });
  }
  if (choice.minP > 0) limit = min(limit, __float2uint_rz(logf(choice.minP) * -0x1p27f));

  const u32 key = scramble(scramble(choice.seedLow + scramble(choice.seedHigh)) + choice.position);
  const u32 otherKey = scramble(key ^ choice.seedLow ^ 0x9e3779b9) + choice.seedHigh;
  return scores.best([&](int token, float value) {
    if (depthOf(value) > limit) return NEGATIVE_INFINITY;
    const float uniform = (scramble(scramble(token + key) ^ otherKey) + 0.5f) * 0x1.fffffep-33f;
    // -log(1 - uniform). Its smallest values decide the draw, and the fast logarithm is coarse there.
    const float wait = uniform < 0x1p-7f ? uniform * (1 + 0.5f * uniform) : -__logf(1 - uniform);
    return depthOf.logarithm(value) - __logf(wait);
  });
}

/** `adjusted` is scratch like `logits`. `counts` has a row for each slot. The block's size is a power of 2. */
extern "C" __global__ void __launch_bounds__(1024, 1)
    sample(const float *logits, float *adjusted, u32 *counts, int vocabulary, int stride, const int *batch,
           const Choice *choices, int *latest, Scored *results) {
  const Choice choice = choices[blockIdx.x];
  awaitInputs();
  if (choice.result < 0) return;
  Scores raw{logits + u64(blockIdx.x) * stride, vocabulary};
  const auto itself = [](int, float value) { return value; };
  const bool penalised = choice.repetition != 1 || choice.frequency != 0 || choice.presence != 0;
  counts += u64(choice.slot) * stride;
  results += choice.result;

  Scores scores = raw;
  if (penalised || choice.mask) {
    scores.values = adjusted += u64(blockIdx.x) * stride;
#pragma unroll 8
    for (int token = threadIdx.x; token < vocabulary; token += blockDim.x) {
      float value = raw.values[token];
      const u32 count = penalised ? counts[token] : 0, generated = count & ~IN_PROMPT;
      if (count) value = value > 0 ? __fdividef(value, choice.repetition) : value * choice.repetition;
      if (generated) value -= generated * choice.frequency + choice.presence;
      if (choice.mask && !(batch[choice.mask + token / 32] >> token % 32 & 1)) value = NEGATIVE_INFINITY;
      adjusted[token] = value;
    }
    __syncthreads();
  }

  int token = scores.best(itself);
  if (token >= 0 && !isfinite(scores.values[token])) token = -1;
  if (token >= 0 && choice.temperature > 0) token = draw(scores, choice, scores.values[token]);
  if (threadIdx.x == 0) {
    // The next step may already be queued, and must find a token that exists.
    latest[choice.slot] = max(token, 0);
    results->token = token;
    if (penalised && token >= 0) counts[token]++;
  }
  if (token < 0 || choice.alternatives < 0) return;

  // Log-probabilities are the model's own, before penalties, temperature and filters.
  int last = -1;
  float ceiling = -NEGATIVE_INFINITY, logTotal = 0;
#pragma unroll 1
  for (int place = 0; place < max(choice.alternatives, 1); place++) {
    last = raw.best([&](int i, float value) { return value < ceiling || (value == ceiling && i > last) ? value : NEGATIVE_INFINITY; });
    ceiling = last < 0 ? NEGATIVE_INFINITY : raw.values[last];
    if (place == 0) logTotal = ceiling + logf(raw.sum([&](float value) { return power2((value - ceiling) * LOG2_E); }));
    if (threadIdx.x == 0) results[1 + place] = {last, ceiling - logTotal};
  }
  if (threadIdx.x == 0) results->logprob = raw.values[token] - logTotal;
}
