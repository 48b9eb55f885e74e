#include "common.cuh"

#define WIDEN(name, type) \
  KERNEL name(i64 *out, const type *in, u32 n) { EACH_INDEX(i, n) out[i] = in[i]; }

WIDEN(widen_i8, signed char)
WIDEN(widen_i16, short)
WIDEN(widen_i32, int)
WIDEN(widen_u8, u8)
WIDEN(widen_u16, u16)
WIDEN(widen_u32, u32)

// Neighbouring elements are written by different blocks, which must not disturb each other's.
KERNEL narrowStores(u8 *bytes, u16 *halves, const u32 *in) {
  u32 i = threadIdx.x * gridDim.x + blockIdx.x;
  bytes[i] = in[i];
  halves[i] = in[i] >> 8;
}

KERNEL moveFloats(float *singles, double *doubles, const float *a, const double *b, u32 n) {
  EACH_INDEX(i, n) {
    singles[n - 1 - i] = a[i];
    doubles[n - 1 - i] = b[i];
  }
}

KERNEL swizzle(uchar4 *bytes, ushort2 *halves, uint4 *words, ulonglong2 *longs, u32 n) {
  EACH_INDEX(i, n) {
    uchar4 b = bytes[i];
    bytes[i] = make_uchar4(b.w, b.z, b.y, b.x);
    ushort2 h = halves[i];
    halves[i] = make_ushort2(h.y, h.x);
    uint4 w = words[i];
    words[i] = make_uint4(w.w, w.z, w.y, w.x);
    ulonglong2 l = longs[i];
    longs[i] = make_ulonglong2(l.y, l.x);
  }
}

// Reads what other SMs wrote in the launch before, through each kind of cached load.
KERNEL cachedStep(u32 *out, const u32 *in, u32 n) {
  EACH_INDEX(i, n) {
    const u32 *from = in + (n - 1 - i);
    out[i] = mix(__ldg(from)) + __ldca(from) + __ldcg(from) + __ldcs(from);
  }
}

struct Node {
  const Node *next;
  u64 value;
};

KERNEL chase(u32 *out, const Node *nodes, u32 hops) {
  const Node *node = nodes + threadId();
  u32 trail = 0;
  for (u32 hop = 0; hop < hops; hop++, node = node->next) trail = mix(trail + node->value);
  out[threadId()] = trail;
}

__constant__ u32 table[4096];

KERNEL lookUp(u32 *out, const u32 *keys, u32 n) {
  EACH_INDEX(i, n) out[i] = table[keys[i]] ^ table[keys[0]];
}

__device__ u32 state[4] = {2, 3, 5, 7};

KERNEL advanceState() { state[threadIdx.x] = mix(state[threadIdx.x]); }

KERNEL heapFill(u32 **blocks) {
  u32 n = threadId() + 1;
  u32 *block = blocks[threadId()] = (u32 *)malloc(4 * n);
  for (u32 i = 0; block && i < n; i++) block[i] = mix(n * 1000 + i);
}

KERNEL heapSum(u32 *out, u32 **blocks) {
  u32 *block = blocks[threadId()];
  for (u32 i = 0; block && i <= threadId(); i++) out[threadId()] += block[i];
  free(block);
}
