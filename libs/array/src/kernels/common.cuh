typedef long long i64;
typedef unsigned u32;
typedef unsigned long long u64;

// The instances of kernels are named for dtypes.
typedef int int32;
typedef i64 int64;
typedef u32 uint32;
typedef u64 uint64;
typedef float float32;
typedef double float64;

#define KERNEL(threads) __global__ void __launch_bounds__(threads)

constexpr u32 WARP = 0xffffffff;

// Elements that move in accesses of 16 bytes.
template <class T> struct __align__(16) Four { T at[4]; };

template <class T> __device__ bool isAligned(const T *pointer) { return u64(pointer) % 16 == 0; }

__device__ inline i64 globalThread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// The sum of `value` over this lane and those before it.
template <class T> __device__ T warpScan(T value) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    T before = __shfl_up_sync(WARP, value, step);
    if (threadIdx.x % 32 >= step) value += before;
  }
  return value;
}
