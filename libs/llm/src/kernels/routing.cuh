// How the route kernel tells a layer's products which experts to use.
#pragma once
#include "device.cuh"

enum { GATE, UP, DOWN, EXPERT_MATRICES };

/** One expert, for some of the tokens that chose it. Uses are sorted by expert, and these start at `first`. */
struct __align__(16) Group {
  const u8 *weights[EXPERT_MATRICES];
  int first, uses;
};

/** One token's use of one expert. Its product goes to `row`, which is [rank][token], multiplied by `weight`. */
struct __align__(8) Use {
  int row;
  float weight;
};

/** The arguments that make a product one of experts. Its rows of input are then uses, not tokens. */
struct Routing {
  /** Null for a plain product. Groups past the last have no uses. */
  const Group *groups;
  const Use *uses;
  int matrix;

  /**
   * The gate's product lets the next kernel start only once it has its own inputs. So the route is
   * complete when a later one starts, and that one fetches its weights early, as a plain product does.
   */
  DEVICE void start() const {
    if (groups && matrix == GATE) awaitInputs();
    startNextKernel();
  }

  /** Past the L1 cache, which may hold the layer before's. */
  DEVICE const u8 *weights(int group, int next = 0) const {
    const volatile u64 *addresses = reinterpret_cast<const u64 *>(groups[group].weights);
    return static_cast<const u8 *>(__cvta_global_to_generic(addresses[min(matrix + next, DOWN)]));
  }

  /** The first use of a group, and the one after its last. */
  DEVICE int2 span(int group) const {
    const u64 both = *reinterpret_cast<const volatile u64 *>(&groups[group].first);
    return {int(both), int(both) + int(both >> 32)};
  }

  /** Where the output for a row of input goes. */
  DEVICE Use target(int row) const { return groups && matrix == DOWN ? uses[row] : Use{row, 1}; }
};
