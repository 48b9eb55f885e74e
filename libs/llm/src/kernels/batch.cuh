// The description of a step, as engine/batch.ts writes it, and the layout of the KV cache.
#pragma once
#include "device.cuh"

constexpr int PAGE = 64;

/** One position of one sequence. */
struct __align__(16) Token {
  /** Negative for the token that the previous step sampled for `slot`. */
  int id;
  int position;
  int slot;
  /** Where the addresses of the sequence's pages start, in words from the start of the batch. */
  int pages;
};

/** Consecutive tokens of one prompt, which one block attends for. */
struct Tile {
  int first, tokens;
};

/** One layer's part of the cache. A page is [layer][KV head][keys, values][PAGE][padded] float16. */
struct Cache {
  const int *batch;
  int layer, heads, keyValueHeads, headSize;
  /** The head size, rounded up to one that has kernels. The padding holds zeros. */
  int padded;

  DEVICE Token token(int index) const { return reinterpret_cast<const Token *>(batch)[index]; }

  /** The key at a position. Its value lies `PAGE * padded` further on. */
  DEVICE u16 *key(const Token &token, int head, u32 position) const {
    const u64 page = reinterpret_cast<const u64 *>(batch + token.pages)[position / PAGE];
    u16 *start = static_cast<u16 *>(__cvta_global_to_generic(page));
    return start + u64((layer * keyValueHeads + head) * 2 * PAGE + position % PAGE) * padded;
  }
};

/** The arguments of every attention kernel. */
struct Attention {
  Cache cache;
  /** [token][head][padded] */
  const u16 *queries;
  /** [token][head][headSize], with `stride` between tokens. */
  u16 *output;
  int stride;
  /** How many positions a token sees, its own included. */
  int window;
  /** Multiplies scores into powers of 2. */
  float scale;

  DEVICE int firstSeen(int position) const { return max(position - window + 1, 0); }
  DEVICE const u16 *query(int token, int head) const {
    return queries + u64(token * cache.heads + head) * cache.padded;
  }
  /** Writes elements `at` and `at + 1` of a head, unless they are padding. */
  DEVICE void write(int token, int head, int at, float low, float high) const {
    u16 *target = output + u64(token) * stride + head * cache.headSize + at;
    if (at < cache.headSize) *reinterpret_cast<u32 *>(target) = toHalves(low, high);
  }
};
