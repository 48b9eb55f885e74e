#include "common.cuh"

__managed__ int first;
__managed__ int second;

KERNEL addressOfFirst(u64 *out) { *out = (u64)&first; }
KERNEL writeFirst(int value) { first = value; }
KERNEL copyFirstToSecond() { second = first; }
KERNEL writeThrough(int *to, int value) { *to = value; }
