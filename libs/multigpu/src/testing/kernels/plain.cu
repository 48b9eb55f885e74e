// Holds its stream until the host sets latch[0]. After 20 s it gives up, and sets latch[1].
extern "C" __global__ void hold(volatile int *latch) {
  unsigned long long start, time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    __nanosleep(1000);
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  } while (latch[0] == 0 && time - start < 20000000000ull);
  latch[1] = latch[0] == 0;
}

extern "C" __global__ void store(int *target, int value) { *target = value; }

// Not commutative, so the result shows the order in which the members ran.
extern "C" __global__ void append(int *value, int digit) { *value = *value * 10 + digit; }

extern "C" __global__ void markSm(int *seen) {
  unsigned id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  seen[id] = 1;
}
