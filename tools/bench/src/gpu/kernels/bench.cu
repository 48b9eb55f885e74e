typedef unsigned long long u64;

// The launch that every contender times. Integers, so that each can check its result exactly.
extern "C" __global__ void bump(unsigned a, const unsigned *x, unsigned *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

// SplitMix64. Each word of the model is a function of its place, so a kernel can check every byte.
__device__ u64 word(u64 index, u64 seed) {
  u64 z = seed + index * 0x9e3779b97f4a7c15ull;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
  return z ^ (z >> 31);
}

#define EACH_WORD \
  for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < words; i += gridDim.x * blockDim.x)

extern "C" __global__ void generate(u64 *data, u64 first, u64 words, u64 seed) {
  EACH_WORD data[i] = word(first + i, seed);
}

// Counts the words that are right, so that a check which never ran cannot pass. It then spoils them,
// so that a later load into the same memory cannot pass on what this one left.
extern "C" __global__ void consume(u64 *data, u64 first, u64 words, u64 seed, u64 *right) {
  u64 count = 0;
  EACH_WORD {
    count += data[i] == word(first + i, seed);
    data[i] = 0;
  }
  if (count) atomicAdd(right, count);
}

extern "C" __global__ void busy(u64 nanoseconds) {
  u64 start, time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  } while (time - start < nanoseconds);
}
