#include "common.cuh"

// Steps do not commute, so a result shows which ran, and in what order.
KERNEL step(u32 *out, const u32 *in, u32 n, u32 salt) {
  EACH_INDEX(i, n) out[i] = mix(in[i] + salt);
}

KERNEL combine(u32 *out, const u32 *a, const u32 *b, u32 n) {
  EACH_INDEX(i, n) out[i] = mix(a[i]) + b[i];
}

KERNEL addFloats(float *out, const float *a, const float *b, u32 n) {
  EACH_INDEX(i, n) out[i] = a[i] + b[i];
}

KERNEL copy64(u64 *out, const u64 *in, u32 n) { EACH_INDEX(i, n) out[i] = in[i]; }

KERNEL store(u32 *to, u32 value) { *to = value; }

struct Mailbox {
  u32 request, holding, answer;
};

// Holds its stream until the host writes a request, and answers it. It says that it is holding only
// after 2 ms, which gives work that should be waiting for it the time to run too early.
KERNEL gate(volatile Mailbox *mailbox) {
  for (u64 start = nanoseconds(); nanoseconds() - start < 2000000;) __nanosleep(1000);
  mailbox->holding = 1;
  __threadfence_system();
  if (awaitNonZero(&mailbox->request)) mailbox->answer = mix(mailbox->request);
}

// Blocks linger, so that the scheduler has to spread them over every SM that it may use.
KERNEL markSms(u32 *seen, u32 slots, u32 lingerNs) {
  u32 sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  if (threadIdx.x == 0 && sm < slots) seen[sm] = 1;
  for (u64 start = nanoseconds(); nanoseconds() - start < lingerNs;) __nanosleep(1000);
}
