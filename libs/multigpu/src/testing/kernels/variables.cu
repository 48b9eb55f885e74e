__managed__ int first = 5;
__managed__ int second;
__managed__ float table[4] = {1, 2, 3, 4};
__device__ int counter = 6;

extern "C" __global__ void setFirst(int value) { first = value; }

extern "C" __global__ void copyFirstToSecond() { second = first; }

extern "C" __global__ void addressOfFirst(unsigned long long *out) {
  *out = (unsigned long long)&first;
}

extern "C" __global__ void scaleTable(float factor) { table[threadIdx.x] *= factor; }

extern "C" __global__ void count(int step) { counter += step; }
