#include <cooperative_groups.h>
#include <cuda_fp16.h>

extern "C" __global__ void saxpy(float a, const float *x, float *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

// Not commutative, so the result shows the order in which launches ran.
extern "C" __global__ void append(unsigned *value, unsigned digit) { *value = *value * 31 + digit; }

// Answers the host through mailbox[1] once mailbox[0] is set, or gives up after 20 s.
extern "C" __global__ void hold(volatile unsigned *mailbox, unsigned *out) {
  unsigned long long start, time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    __nanosleep(1000);
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  } while (mailbox[0] == 0 && time - start < 20000000000ull);
  if (out) *out = mailbox[0];
  mailbox[1] = mailbox[0] ? 1 : 2;
}

extern "C" __global__ void scalars(double *out, long long *wide, signed char a, unsigned char b,
                                   short c, unsigned short d, int e, unsigned f, long long g,
                                   unsigned long long h, __half i, float j, double k, bool l) {
  double values[] = {(double)a, (double)b, (double)c, (double)d, (double)e, (double)f,
                     __half2float(i), j, k, (double)l};
  for (int n = 0; n < 10; n++) out[n] = values[n];
  wide[0] = g;
  wide[1] = h;
}

struct Job {
  char tag;
  double *out;
  short steps[3];
  struct {
    char flag;
    double scale;
  } inner;
};

extern "C" __global__ void byValue(char before, Job job, int after) {
  double values[] = {(double)before, (double)job.tag, (double)job.steps[0], (double)job.steps[2],
                     (double)job.inner.flag, job.inner.scale, (double)after};
  for (int n = 0; n < 7; n++) job.out[n] = values[n];
}

extern "C" __global__ void shape(unsigned *out) {
  unsigned values[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
  for (int n = 0; n < 6; n++) out[n] = values[n];
}

extern "C" __global__ void lastSharedWord(unsigned *out, unsigned words) {
  extern __shared__ unsigned shared[];
  if (threadIdx.x == 0) shared[words - 1] = words;
  __syncthreads();
  if (threadIdx.x == 1) *out = shared[words - 1];
}

extern "C" __global__ void indirect(unsigned **table, unsigned value) { *table[0] = value; }

extern "C" __global__ void smIds(unsigned *seen) {
  unsigned id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  seen[id] = 1;
}

extern "C" __global__ void countThenRead(unsigned *counter, unsigned *seen) {
  if (threadIdx.x == 0) atomicAdd(counter, 1);
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) seen[blockIdx.x] = *counter;
}
