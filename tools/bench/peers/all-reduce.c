// One rank of the C peer of src/nccl/rank.ts, with NCCL's default settings. It prints the median and
// mean microseconds that a call takes on the host. Usage: all-reduce DEVICE RANK SIZE ID_FILE BATCHES
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "all-reduce.c:%d: %s\n", __LINE__, #condition), exit(1)
#define OK(call) REQUIRE((call) == 0)

// Declared here because pip's NCCL need not have its header beside it.
typedef struct { char bytes[128]; } Id;
int ncclGetUniqueId(Id *);
int ncclCommInitRank(void **, int, Id, int);
int ncclAllReduce(CUdeviceptr, CUdeviceptr, size_t, int, int, void *, CUstream);
int ncclCommDestroy(void *);

enum { LENGTH = 256, BATCH = 100, UNTIMED = 3, UINT32 = 3, SUM = 0 };

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

int main(int argc, char **argv) {
  int rank = atoi(argv[2]), size = atoi(argv[3]), batches = atoi(argv[5]);
  CUcontext context;
  CUstream stream;
  CUdeviceptr input, output;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, atoi(argv[1])));
  OK(cuCtxSetCurrent(context));
  OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  OK(cuMemAlloc(&input, 4 * LENGTH));
  OK(cuMemAlloc(&output, 4 * LENGTH));
  OK(cuMemsetD32Async(input, rank + 1, LENGTH, stream));

  Id id;
  FILE *file;
  if (rank == 0) {
    OK(ncclGetUniqueId(&id));
    REQUIRE((file = fopen(argv[4], "w")) && fwrite(&id, sizeof id, 1, file) && !fclose(file));
  } else {
    for (int tries = 0; !(file = fopen(argv[4], "r")) || !fread(&id, sizeof id, 1, file); tries++) {
      REQUIRE(tries < 600);
      if (file) fclose(file);
      usleep(50000);
    }
  }
  void *comm;
  OK(ncclCommInitRank(&comm, size, id, rank));

  int calls = batches * BATCH;
  double *times = calloc(calls, sizeof *times), total = 0;
  for (int batch = -UNTIMED; batch < batches; batch++) {
    for (int i = 0; i < BATCH * BATCH; i++) OK(ncclAllReduce(input, output, 0, UINT32, SUM, comm, stream));
    for (int i = 0; i < BATCH; i++) {
      double start = now();
      OK(ncclAllReduce(input, output, LENGTH, UINT32, SUM, comm, stream));
      if (batch >= 0) total += times[batch * BATCH + i] = now() - start;
    }
    OK(cuStreamSynchronize(stream));
  }
  unsigned result[LENGTH];
  OK(cuMemcpyDtoH(result, output, sizeof result));
  for (int i = 0; i < LENGTH; i++) REQUIRE(result[i] == size * (size + 1) / 2);
  qsort(times, calls, sizeof *times, ascending);
  printf("microseconds %f %f\n", times[calls / 2], total / calls);
  OK(ncclCommDestroy(comm));
}
