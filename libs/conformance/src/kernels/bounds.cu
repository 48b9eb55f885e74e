#include "common.cuh"

KERNEL guarded(u32 *out, const u32 *in, u32 n) {
  u32 i = threadId();
  if (i < n) out[i] = mix(in[i]);
}

// Adds, so that an element that two threads visit shows.
KERNEL gridStride(u32 *out, const u32 *in, u32 n) {
  EACH_INDEX(i, n) atomicAdd(out + i, mix(in[i]));
}

// Single words up to the first 16-byte boundary, vectors from there, and single words at the end.
KERNEL vectorBody(u32 *data, u32 n) {
  u32 head = min(n, (u32)(-(u64)data % 16 / 4));
  u32 vectors = (n - head) / 4;
  uint4 *body = (uint4 *)(data + head);
  EACH_INDEX(i, head) data[i] = mix(data[i]);
  EACH_INDEX(i, vectors) {
    uint4 v = body[i];
    body[i] = make_uint4(mix(v.x), mix(v.y), mix(v.z), mix(v.w));
  }
  u32 *tail = data + head + 4 * vectors;
  EACH_INDEX(i, (n - head) % 4) tail[i] = mix(tail[i]);
}

KERNEL strided(u32 *out, const u32 *in, u32 n, int stride) {
  EACH_INDEX(i, n) out[i] = in[(int)i * stride];
}

KERNEL scatter(u32 *out, const u32 *in, const u32 *places, u32 n) {
  EACH_INDEX(i, n) out[places[i]] = in[i];
}

KERNEL pitched(u32 *data, u32 width, u32 height, u32 pitch) {
  u32 x = threadId(), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) data[y * pitch + x] = mix(data[y * pitch + x]);
}

KERNEL stencil(u32 *out, const u32 *in, int n, int radius) {
  EACH_INDEX(i, n) {
    u32 sum = 0;
    for (int d = -radius; d <= radius; d++) sum = sum * 31 + in[min(max((int)i + d, 0), n - 1)];
    out[i] = sum;
  }
}
