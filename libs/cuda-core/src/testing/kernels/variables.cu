__device__ int counter = 6;
__constant__ int steps[2] = {10, 20};
__managed__ int shared = 5;

extern "C" __global__ void advance() {
  counter += steps[1];
  shared += 1;
}
