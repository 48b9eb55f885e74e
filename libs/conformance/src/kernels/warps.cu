#include "common.cuh"

KERNEL shuffles(u32 *out, const u32 *in, u32 distance, u32 width) {
  u32 value = in[threadIdx.x], *mine = out + 4 * threadIdx.x;
  mine[0] = __shfl_sync(ALL_LANES, value, value % 32, width);
  mine[1] = __shfl_up_sync(ALL_LANES, value, distance, width);
  mine[2] = __shfl_down_sync(ALL_LANES, value, distance, width);
  mine[3] = __shfl_xor_sync(ALL_LANES, value, distance, width);
}

KERNEL votes(u32 *out, const u32 *flags) {
  u32 flag = flags[threadIdx.x], *mine = out + 3 * threadIdx.x;
  mine[0] = __ballot_sync(ALL_LANES, flag);
  mine[1] = __all_sync(ALL_LANES, flag) != 0;
  mine[2] = __any_sync(ALL_LANES, flag) != 0;
}

KERNEL matches(u32 *out, const u32 *keys) {
  out[threadIdx.x] = __match_any_sync(ALL_LANES, keys[threadIdx.x]);
}

// The block need not be a whole number of warps.
KERNEL warpScan(u64 *data) {
  u32 lane = threadIdx.x % 32, lanes = min(32, blockDim.x - (threadIdx.x - lane));
  u32 present = ALL_LANES >> (32 - lanes);
  u64 sum = data[threadIdx.x];
  for (u32 reach = 1; reach < 32; reach *= 2) {
    u64 earlier = __shfl_up_sync(present, sum, reach);
    if (lane >= reach) sum += earlier;
  }
  data[threadIdx.x] = sum;
}

// Each side of a branch exchanges values among its own lanes.
KERNEL splitWarp(u32 *data) {
  u32 value = data[threadIdx.x], odd = __ballot_sync(ALL_LANES, value & 1);
  if (value & 1) value = mix(value) + __shfl_sync(odd, value, __ffs(odd) - 1);
  else value -= __shfl_sync(~odd, value, 31 - __clz(~odd));
  data[threadIdx.x] = value;
}

KERNEL unevenLoops(u32 *data) {
  u32 value = data[threadIdx.x];
  while (value % 29 != 0) {
    if (value & 64) value = mix(value + 1);
    else value = value * 3 + 0x1234567;
    if (value % 101 == 1) break;
  }
  data[threadIdx.x] = __shfl_xor_sync(ALL_LANES, value, 31);
}

KERNEL afterExits(u32 *out, const u32 *stays) {
  u32 staying = __ballot_sync(ALL_LANES, stays[threadIdx.x]);
  if (!stays[threadIdx.x]) return;
  out[threadIdx.x] = __ballot_sync(staying, threadIdx.x % 3 != 0);
}

KERNEL exchangeInWarp(u32 *data, u32 rounds) {
  __shared__ u32 tile[128];
  u32 t = threadIdx.x, value = data[t];
  for (u32 round = 0; round < rounds; round++) {
    tile[t] = value;
    __syncwarp();
    value = mix(tile[t ^ round % 32]) + t;
    __syncwarp();
  }
  data[t] = value;
}

// Each lane waits for the one above it, which works only if lanes are scheduled independently.
KERNEL relay(volatile u32 *batons, u32 first) {
  u32 lane = threadIdx.x;
  if (lane == 31) batons[lane] = first | 1;
  else if (awaitNonZero(batons + lane + 1)) batons[lane] = mix(batons[lane + 1]) | 1;
}
