typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void
#define EACH_INDEX(i, n) for (u32 i = threadId(); i < (n); i += threadCount())

const u32 ALL_LANES = 0xffffffff;
// No kernel polls for longer, so that a broken machine fails a case rather than hanging.
const u64 PATIENCE_NS = 10000000000ull;

inline __device__ u32 threadId() { return blockIdx.x * blockDim.x + threadIdx.x; }
inline __device__ u32 threadCount() { return gridDim.x * blockDim.x; }

// One to one, and every input bit affects every output bit. reference/words.ts has its twin.
inline __device__ u32 mix(u32 x) {
  x = (x ^ x >> 15) * 0x9e3779b1;
  x = (x ^ x >> 13) * 0x85ebca77;
  return x ^ x >> 16;
}

inline __device__ u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// Whether the word was set in time.
inline __device__ bool awaitNonZero(const volatile u32 *word) {
  for (u64 start = nanoseconds(); *word == 0; __nanosleep(200)) {
    if (nanoseconds() - start > PATIENCE_NS) return false;
  }
  return true;
}
