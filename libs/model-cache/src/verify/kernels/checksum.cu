// An order-sensitive checksum of many segments of device memory, one block for each. checksum.ts is
// its twin on the CPU, and the two must agree bit for bit.

struct Segment {
  const unsigned char *data;
  unsigned long long bytes;
};

// Each step can be undone, so changing one word always changes both sums. Mixing in the index makes
// the sums depend on where each word lies, though threads add them up in any order.
__device__ inline void accumulate(unsigned word, unsigned index, unsigned &low, unsigned &high) {
  unsigned mixed = (word + (index + 1) * 0x9e3779b1u) * 0x85ebca6bu;
  mixed = (mixed ^ (mixed >> 15)) * 0xc2b2ae35u;
  low += mixed;
  high += mixed ^ (mixed >> 16);
}

__device__ inline unsigned assemble(const unsigned char *data, unsigned bytes) {
  unsigned word = 0;
  for (unsigned i = 0; i < bytes; i++) word |= unsigned(data[i]) << (8 * i);
  return word;
}

// `sums` holds two zeroed words for each segment.
extern "C" __global__ void checksum(const Segment *segments, unsigned *sums) {
  const unsigned char *data = segments[blockIdx.x].data;
  const unsigned bytes = unsigned(segments[blockIdx.x].bytes);
  const unsigned words = bytes / 4;
  unsigned low = 0, high = 0;

  if (reinterpret_cast<unsigned long long>(data) % 4 == 0) {
    const unsigned *aligned = reinterpret_cast<const unsigned *>(data);
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x) accumulate(aligned[i], i, low, high);
  } else {
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x) {
      accumulate(assemble(data + 4 * i, 4), i, low, high);
    }
  }
  if (threadIdx.x == 0 && bytes % 4 != 0) {
    accumulate(assemble(data + 4 * words, bytes % 4), words, low, high);
  }
  atomicAdd(&sums[2 * blockIdx.x], low);
  atomicAdd(&sums[2 * blockIdx.x + 1], high);
}
