__managed__ int first = 5;
__managed__ int second;
__managed__ float table[4] = {1, 2, 3, 4};
__device__ int counter = 6;

extern "C" __global__ void store(int *target, int value) { *target = value; }

extern "C" __global__ void setFirst(int value) { first = value; }

extern "C" __global__ void copyFirstToSecond() { second = first; }

extern "C" __global__ void addressOfFirst(unsigned long long *out) {
  *out = (unsigned long long)&first;
}

// Not commutative, so the result shows the order in which the members ran.
extern "C" __global__ void append(int *value, int digit) { *value = *value * 10 + digit; }

extern "C" __global__ void scaleTable(float factor) { table[threadIdx.x] *= factor; }

extern "C" __global__ void count(int step) { counter += step; }

extern "C" __global__ void markSm(int *seen) {
  unsigned id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  seen[id] = 1;
}
