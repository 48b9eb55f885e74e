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
