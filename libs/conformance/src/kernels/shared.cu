#include "common.cuh"

extern __shared__ u32 dynamic[];

KERNEL reverseStatic(u32 *data) {
  __shared__ u32 tile[256];
  tile[threadIdx.x] = data[threadId()];
  __syncthreads();
  data[threadId()] = tile[255 - threadIdx.x];
}

KERNEL reverseDynamic(u32 *data, u32 words) {
  u32 *mine = data + blockIdx.x * words;
  for (u32 i = threadIdx.x; i < words; i += blockDim.x) dynamic[i] = mine[i];
  __syncthreads();
  for (u32 i = threadIdx.x; i < words; i += blockDim.x) mine[i] = dynamic[words - 1 - i];
}

KERNEL staticBesideDynamic(u32 *out, const u32 *a, const u32 *b) {
  __shared__ u8 odd[131];
  u32 t = threadIdx.x;
  odd[t] = a[t];
  dynamic[t] = b[t];
  __syncthreads();
  out[t] = odd[130 - t] + dynamic[130 - t];
}

KERNEL transpose(u32 *out, const u32 *in, u32 width, u32 height) {
  __shared__ u32 tile[16][17];
  u32 x = blockIdx.x * 16, y = blockIdx.y * 16, a = threadIdx.x, b = threadIdx.y;
  if (x + a < width && y + b < height) tile[b][a] = in[(y + b) * width + x + a];
  __syncthreads();
  if (x + b < width && y + a < height) out[(x + b) * height + y + a] = tile[a][b];
}

// A stride of 32 puts a whole warp on one bank.
KERNEL banks(u32 *out, const u32 *in, u32 stride) {
  dynamic[threadIdx.x * stride] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = mix(dynamic[(threadIdx.x ^ 33) * stride]) + dynamic[0];
}

KERNEL bytesToLongs(u64 *out, const u8 *in) {
  __shared__ u64 longs[32];
  ((u8 *)longs)[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < 32) out[threadIdx.x] = longs[threadIdx.x];
}

// Works in shared memory for many barriers, while other blocks on the same SM use theirs.
KERNEL keepPrivate(u32 *data, u32 rounds) {
  volatile u32 *mine = dynamic + threadIdx.x;
  *mine = data[threadId()];
  for (u32 round = 0; round < rounds; round++) {
    __syncthreads();
    *mine = mix(*mine);
  }
  data[threadId()] = *mine;
}
