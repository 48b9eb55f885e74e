// Chooses each token's experts, and keeps the most used ones on the device.
#include "routing.cuh"
#include "shares.cuh"

/** As in model/spec.ts. */
constexpr int MAX_EXPERTS = 512;

/** One expert of one layer, as engine/expert-table.ts writes it. */
struct __align__(16) Expert {
  /** Where its matrices always are: in the device's memory, or pinned in the host's. */
  const u8 *home[EXPERT_MATRICES];
  /** The slot that is its own, or -1, and whether that holds its matrices yet. */
  short slot, isFilled;
  /** Its uses so far, with older ones fading. */
  float heat;
};

/** One layer's room on the device for experts whose home is on the host. */
struct Slots {
  /** Null if their home is the device. A slot has the three matrices, each padded to 256 bytes. */
  u8 *start;
  u32 gateBytes, upBytes, downBytes;
  /** Multiplies every expert's heat at this step. */
  float fade;
  /** Counts the experts that steps found in a slot, those that they did not, and the bytes of these. */
  u64 *tally;
  /** Slots that all layers share, for missed experts that get none of their own. Those beyond them are read from home. */
  u8 *staging;
  int stagingCount;

  DEVICE u64 bytes() const { return u64(gateBytes) + upBytes + downBytes; }
  DEVICE u64 offsetOf(int matrix) const { return (matrix > GATE) * u64(gateBytes) + (matrix > UP) * u64(upBytes); }
};

/** A copy of an expert into a slot. The list of a step's copies ends with a null slot. */
struct __align__(16) Fill {
  const u8 *home[EXPERT_MATRICES];
  u8 *slot;
};

/** One expert that a token chose. */
struct __align__(8) Choice {
  int expert;
  float weight;
};

/** What the route kernel leaves for a layer's other kernels. */
struct Route {
  int experts, used;
  /** Whether the weights of a token's experts add up to 1, rather than those of all experts. */
  int normalizes;
  /** The most uses in a group, and the most groups that there can be. */
  int groupSize, groupCount;
  /** [token][rank] */
  Choice *choices;
  Group *groups;
  Use *uses;
  Fill *fills;
  /** Starts and ends as zero. */
  u32 *arrivals;
};

/** How many of the block's keys come before this thread's: the larger ones, and of equals the earlier. */
DEVICE int rankOf(float key, int count) {
  __shared__ __align__(16) float keys[MAX_EXPERTS];
  __syncthreads();
  keys[threadIdx.x] = key;
  __syncthreads();
  const auto isBefore = [&](float other, int i) { return int(other > key || (other == key && i < threadIdx.x)); };
  int rank = 0;
#pragma unroll 4
  for (int i = 0; i < count; i += 4) {
    const float4 four = *reinterpret_cast<const float4 *>(keys + i);
    rank += isBefore(four.x, i) + isBefore(four.y, i + 1) + isBefore(four.z, i + 2) + isBefore(four.w, i + 3);
  }
  return rank;
}

/** The sum of the values of the threads before this one. */
DEVICE int sumBefore(int value) {
  __shared__ int ofWarps[MAX_EXPERTS / 32];
  const int lane = threadIdx.x % 32;
  int upTo = value;
  for (int step = 1; step < 32; step *= 2) {
    const int below = __shfl_up_sync(~0u, upTo, step);
    if (lane >= step) upTo += below;
  }
  __syncthreads();
  if (lane == 31) ofWarps[threadIdx.x / 32] = upTo;
  __syncthreads();
  return upTo - value + acrossWarp(lane < threadIdx.x / 32 ? ofWarps[lane] : 0, Sum());
}

/**
 * The hottest missed experts take the slots of the coldest that this step leaves unused, if they are hotter.
 * Gives the slot in which the step will find this thread's expert, if any.
 */
DEVICE u8 *promote(Expert &mine, bool isUsed, const Route &route, const Slots &slots) {
  __shared__ float heats[MAX_EXPERTS], victimHeats[MAX_EXPERTS];
  __shared__ short victimSlots[MAX_EXPERTS];
  const bool wants = isUsed && mine.slot < 0, yields = !isUsed && mine.slot >= 0, isMiss = isUsed && !mine.isFilled;
  const int wanting = __syncthreads_count(wants), yielding = __syncthreads_count(yields);
  const int used = __syncthreads_count(isUsed), missed = __syncthreads_count(isMiss);
  // One order serves both: those that want a slot from the hottest down, and then those that yield from the coldest up.
  const int rank = rankOf(wants ? mine.heat : yields ? -mine.heat : NEGATIVE_INFINITY, route.experts) - yields * wanting;
  if (wants) heats[rank] = mine.heat;
  if (yields) victimHeats[rank] = mine.heat, victimSlots[rank] = mine.slot;
  __syncthreads();
  if ((wants || yields) && rank < min(wanting, yielding) && heats[rank] > victimHeats[rank])
    mine.slot = wants ? victimSlots[rank] : -1, mine.isFilled = false;

  u8 *slot = mine.slot < 0 ? nullptr : slots.start + mine.slot * slots.bytes();
  const int staged = sumBefore(isMiss && !slot);
  if (isMiss && !slot && staged < slots.stagingCount) slot = slots.staging + staged * slots.bytes();
  const bool fills = isMiss && slot;
  const int place = sumBefore(fills);
  if (fills) route.fills[place] = {{mine.home[GATE], mine.home[UP], mine.home[DOWN]}, slot}, mine.isFilled = mine.slot >= 0;
  if (threadIdx.x == blockDim.x - 1) {
    route.fills[place + fills] = {};
    atomicAdd(slots.tally, used - missed);
    atomicAdd(slots.tally + 1, missed);
    atomicAdd(slots.tally + 2, missed * slots.bytes());
  }
  return slot;
}

/** A block has one token and a thread one expert. The last block to end sorts all the uses into groups. */
extern "C" __global__ void __launch_bounds__(MAX_EXPERTS)
    route(const Shares scores, const Route route, Expert *experts, const Slots slots) {
  __shared__ int places[MAX_EXPERTS];
  __shared__ float best;
  startNextKernel();
  const int tokens = gridDim.x;
  const bool exists = threadIdx.x < route.experts;
  // Only this layer's route at the step before has written these.
  Expert mine = exists ? experts[threadIdx.x] : Expert{{}, -1};
  places[threadIdx.x] = 0;
  awaitInputs();

  float score[1] = {NEGATIVE_INFINITY};
  if (exists) scores.sum(blockIdx.x, threadIdx.x, score);
  // With a NaN, too, every rank must be taken once.
  const int rank = rankOf(fmaxf(score[0], NEGATIVE_INFINITY), route.experts);
  if (rank == 0) best = score[0];
  __syncthreads();
  const bool isChosen = rank < route.used;
  const float odds = power2((score[0] - best) * LOG2_E);
  const float weight = __fdividef(odds, acrossBlock(isChosen || !route.normalizes ? odds : 0, Sum()));
  if (isChosen) route.choices[blockIdx.x * route.used + rank] = {int(threadIdx.x), weight};

  int uses = isChosen;
  if (tokens > 1) {
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(route.arrivals, tokens - 1) == tokens - 1)) return;
    __threadfence();
#pragma unroll 8
    for (int i = threadIdx.x; i < tokens * route.used; i += blockDim.x) atomicAdd(places + route.choices[i].expert, 1);
    __syncthreads();
    uses = places[threadIdx.x];
  }

  const u8 *slot = nullptr;
  if (slots.start) {
    mine.heat = mine.heat * slots.fade + uses;
    slot = promote(mine, uses > 0, route, slots);
    if (exists) experts[threadIdx.x] = mine;
  }
  Group group;
  for (int i = 0; i < EXPERT_MATRICES; i++) group.weights[i] = slot ? slot + slots.offsetOf(i) : mine.home[i];
  const int first = sumBefore(uses);
  int place = tokens > 1 ? sumBefore((uses + route.groupSize - 1) / route.groupSize) : first;
  for (int from = 0; from < uses; from += route.groupSize) {
    group.first = first + from, group.uses = min(uses - from, route.groupSize);
    route.groups[place++] = group;
  }
  if (tokens == 1) {
    if (isChosen) route.uses[first] = {rank, weight};
    return;
  }

  __shared__ int groups;
  if (threadIdx.x == blockDim.x - 1) groups = place;
  places[threadIdx.x] = first;
  __syncthreads();
  for (int i = groups + threadIdx.x; i < route.groupCount; i += blockDim.x) route.groups[i] = {};
#pragma unroll 4
  for (int i = threadIdx.x; i < tokens * route.used; i += blockDim.x) {
    const Choice choice = route.choices[i];
    route.uses[atomicAdd(places + choice.expert, 1)] = {i % route.used * tokens + i / route.used, choice.weight};
  }
}

/** Copies missed experts across the link in whole lines, which is faster than a product's reads of parts of rows. */
extern "C" __global__ void fillSlots(const Fill *fills, const Slots slots) {
  startNextKernel();
  awaitInputs();
  for (Fill fill = *fills; fill.slot; fill = *++fills) {
    uint4 *slot = reinterpret_cast<uint4 *>(fill.slot);
    const u32 up = slots.gateBytes / 16, down = up + slots.upBytes / 16, end = down + slots.downBytes / 16;
#pragma unroll 1
    for (u32 i = blockIdx.x * blockDim.x + threadIdx.x; i < end; i += gridDim.x * blockDim.x) {
      const u8 *home = i < up ? fill.home[GATE] : i < down ? fill.home[UP] : fill.home[DOWN];
      slot[i] = reinterpret_cast<const uint4 *>(home)[i - (i < up ? 0 : i < down ? up : down)];
    }
  }
}

/** Gives each use a copy of its token's row, of `stride` float16. A block has one use. */
extern "C" __global__ void gather(const Use *uses, int tokens, const u16 *input, int stride, u16 *output) {
  startNextKernel();
  awaitInputs();
  const uint4 *from = reinterpret_cast<const uint4 *>(input + u64(uses[blockIdx.x].row % tokens) * stride);
  for (int i = threadIdx.x; i < stride / 8; i += blockDim.x) reinterpret_cast<uint4 *>(output + u64(blockIdx.x) * stride)[i] = from[i];
}
