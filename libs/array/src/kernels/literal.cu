// Writes bytes that travel in its parameters. Unlike an upload, that never waits, and a graph can hold it.
#include "common.cuh"

struct Chunk {
  unsigned char bytes[2048];
};

KERNEL(128) literal(const __grid_constant__ Chunk chunk, unsigned char *out, u32 count) {
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) out[i] = chunk.bytes[i];
}
