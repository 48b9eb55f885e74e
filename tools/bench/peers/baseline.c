// The C baseline, on the driver API. It answers each job named on stdin with one line of JSON.
// Usage: baseline PTX MODEL SEED
#define _GNU_SOURCE
#include <cuda.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "baseline.c:%d: %s\n", __LINE__, #condition), exit(1)
#define CU(call) REQUIRE((call) == CUDA_SUCCESS)

enum { N = 256, BATCHES = 101, BATCH = 200, NODES = 500, COPIES = 4, READERS = 16 };
static const size_t GIB = 1 << 30, READ_BYTES = 2 << 20;

static CUstream stream;
static CUfunction bump;
static CUdeviceptr x, y;
static unsigned hostX[N], launches;
static const char *model;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static void launch(void) {
  unsigned a = 3;
  int n = N;
  void *args[] = {&a, &x, &y, &n};
  CU(cuLaunchKernel(bump, 1, 1, 1, N, 1, 1, 0, stream, args, NULL));
}

static void launchBatch(void) {
  for (int i = 0; i < BATCH; i++) launch();
  launches += BATCH;
}

static void launchAndWaitBatch(void) {
  for (int i = 0; i < BATCH; i++) {
    launch();
    CU(cuStreamSynchronize(stream));
  }
  launches += BATCH;
}

static CUgraphExec graph;

static void replay(void) {
  CU(cuGraphLaunch(graph, stream));
  CU(cuStreamSynchronize(stream));
  launches += NODES;
}

// Prints the median microseconds of one of the `count` things that `batch` does.
static void timeLaunches(const char *metric, void (*batch)(void), int count) {
  double times[BATCHES];
  for (int i = -BATCHES; i < BATCHES; i++) {
    double start = now();
    batch();
    if (i >= 0) times[i] = (now() - start) * 1e6 / count;
    CU(cuStreamSynchronize(stream));
  }
  unsigned hostY[N];
  CU(cuMemcpyDtoH(hostY, y, sizeof hostY));
  for (int i = 0; i < N; i++) REQUIRE(hostY[i] == hostX[i] * 3 * launches);
  qsort(times, BATCHES, sizeof *times, ascending);
  printf("{\"%s\": %f}\n", metric, times[BATCHES / 2]);
}

static void timeGraph(void) {
  if (!graph) {
    CUgraph captured;
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    for (int i = 0; i < NODES; i++) launch();
    CU(cuStreamEndCapture(stream, &captured));
    CU(cuGraphInstantiate(&graph, captured, 0));
  }
  timeLaunches("graph", replay, 1);
}

static void timeCopies(const char *kind, int pinned) {
  static unsigned long long *buffers[2][2];
  static CUdeviceptr device;
  if (!device) CU(cuMemAlloc(&device, GIB));
  unsigned long long **host = buffers[pinned];
  for (int i = 0; i < 2; i++) {
    if (!host[i] && pinned) CU(cuMemHostAlloc((void **)&host[i], GIB, 0));
    if (!host[i]) REQUIRE(host[i] = malloc(GIB));
  }
  unsigned long long value = random();
  for (size_t i = 0; i < GIB / 8; i++) host[0][i] = value = value * 6364136223846793005ull + 1;
  memset(host[1], 0, GIB);

  int copies = pinned ? COPIES : 1;
  double start = now();
  for (int i = 0; i < copies; i++) CU(cuMemcpyHtoDAsync(device, host[0], GIB, stream));
  CU(cuStreamSynchronize(stream));
  double middle = now();
  for (int i = 0; i < copies; i++) CU(cuMemcpyDtoHAsync(host[1], device, GIB, stream));
  CU(cuStreamSynchronize(stream));
  double end = now();
  REQUIRE(memcmp(host[0], host[1], GIB) == 0);
  double gigabytes = copies * GIB / 1e9;
  printf("{\"%sUpload\": %f, \"%sDownload\": %f}\n", kind, gigabytes / (middle - start), kind,
         gigabytes / (end - middle));
}

static int readFd;
static size_t nextOffset, bytesRead;

static void *readAll(void *buffer) {
  for (;;) {
    size_t offset = __atomic_fetch_add(&nextOffset, READ_BYTES, __ATOMIC_RELAXED);
    ssize_t count = pread(readFd, buffer, READ_BYTES, offset);
    if (count <= 0) return buffer;
    __atomic_fetch_add(&bytesRead, count, __ATOMIC_RELAXED);
  }
}

// Reads the whole model, and gives the speed in GB/s.
static double readModel(int flags) {
  REQUIRE((readFd = open(model, O_RDONLY | flags)) >= 0);
  nextOffset = bytesRead = 0;
  pthread_t threads[READERS];
  double start = now();
  for (int i = 0; i < READERS; i++) {
    pthread_create(&threads[i], NULL, readAll, aligned_alloc(4096, READ_BYTES));
  }
  for (int i = 0; i < READERS; i++) {
    void *buffer;
    pthread_join(threads[i], &buffer);
    free(buffer);
  }
  double seconds = now() - start;
  REQUIRE(bytesRead == (size_t)lseek(readFd, 0, SEEK_END));
  close(readFd);
  return bytesRead / 1e9 / seconds;
}

// The best loader that plain C allows: each thread fills its own pinned buffers in turn, from the
// page cache, and sends each on to the device.
enum { LOADERS = 15, BUFFERS = 2, MOST_CHUNK = 4 << 20 };

static struct Loader {
  CUstream stream;
  CUevent sent[BUFFERS];
  char *buffers;
} loaders[LOADERS];
static CUcontext context;
static CUdeviceptr loaded;
static size_t modelBytes, chunkBytes;
static char *mapped;

static void *loadChunks(void *argument) {
  struct Loader *loader = argument;
  CU(cuCtxSetCurrent(context));
  for (int turn = 0;; turn = (turn + 1) % BUFFERS) {
    size_t offset = __atomic_fetch_add(&nextOffset, chunkBytes, __ATOMIC_RELAXED);
    if (offset >= modelBytes) break;
    size_t bytes = modelBytes - offset < chunkBytes ? modelBytes - offset : chunkBytes;
    char *buffer = loader->buffers + turn * chunkBytes;
    CU(cuEventSynchronize(loader->sent[turn]));
    if (mapped) memcpy(buffer, mapped + offset, bytes);
    else REQUIRE(pread(readFd, buffer, bytes, offset) == (ssize_t)bytes);
    CU(cuMemcpyHtoDAsync(loaded + offset, buffer, bytes, loader->stream));
    CU(cuEventRecord(loader->sent[turn], loader->stream));
  }
  CU(cuStreamSynchronize(loader->stream));
  return NULL;
}

// Gives the speed in GB/s, from opening the file to the last byte. Its memory is made beforehand.
static double loadModel(int byMapping, size_t chunk) {
  CU(cuMemsetD8(loaded, 0, modelBytes));
  CU(cuCtxSynchronize());
  double start = now();
  REQUIRE((readFd = open(model, O_RDONLY)) >= 0);
  mapped = byMapping ? mmap(NULL, modelBytes, PROT_READ, MAP_SHARED, readFd, 0) : NULL;
  REQUIRE(mapped != MAP_FAILED);
  nextOffset = 0;
  chunkBytes = chunk;
  pthread_t threads[LOADERS];
  for (int i = 0; i < LOADERS; i++) pthread_create(&threads[i], NULL, loadChunks, &loaders[i]);
  for (int i = 0; i < LOADERS; i++) pthread_join(threads[i], NULL);
  double seconds = now() - start;

  static char expected[4096], found[4096];
  for (int i = 0; i < 1000; i++) {
    size_t offset = i ? ((size_t)random() << 31 | random()) % (modelBytes - sizeof found)
                      : modelBytes - sizeof found;
    REQUIRE(pread(readFd, expected, sizeof expected, offset) == sizeof expected);
    CU(cuMemcpyDtoH(found, loaded + offset, sizeof found));
    REQUIRE(memcmp(expected, found, sizeof found) == 0);
  }
  if (mapped) munmap(mapped, modelBytes);
  close(readFd);
  return modelBytes / 1e9 / seconds;
}

// The first call tries both ways with each size of chunk. Every call then times the best afresh.
static void timeLoader(void) {
  static int bestWay;
  static size_t bestChunk;
  if (!loaded) {
    struct stat status;
    REQUIRE(stat(model, &status) == 0);
    CU(cuMemAlloc(&loaded, modelBytes = status.st_size));
    for (struct Loader *loader = loaders; loader < loaders + LOADERS; loader++) {
      CU(cuStreamCreate(&loader->stream, CU_STREAM_NON_BLOCKING));
      CU(cuMemHostAlloc((void **)&loader->buffers, BUFFERS * MOST_CHUNK, 0));
      for (int i = 0; i < BUFFERS; i++) CU(cuEventCreate(&loader->sent[i], CU_EVENT_DISABLE_TIMING));
    }
    double best = 0;
    for (int byMapping = 0; byMapping < 2; byMapping++) {
      for (size_t chunk = MOST_CHUNK; chunk >= MOST_CHUNK / 8; chunk /= 2) {
        double speed = loadModel(byMapping, chunk);
        fprintf(stderr, "C, %s, %zu KiB: %.1f GB/s\n", byMapping ? "mmap" : "pread", chunk >> 10, speed);
        if (speed > best) best = speed, bestWay = byMapping, bestChunk = chunk;
      }
    }
  }
  printf("{\"laterLoad\": %f}\n", loadModel(bestWay, bestChunk));
}

static void evictModel(void) {
  int fd = open(model, O_RDONLY);
  REQUIRE(fd >= 0 && fdatasync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
  close(fd);
  puts("{}");
}

int main(int argc, char **argv) {
  REQUIRE(argc == 4);
  model = argv[2];
  srandom(atoi(argv[3]));
  CUmodule module;
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CU(cuModuleLoad(&module, argv[1]));
  CU(cuModuleGetFunction(&bump, module, "bump"));
  for (int i = 0; i < N; i++) hostX[i] = random();
  CU(cuMemAlloc(&x, sizeof hostX));
  CU(cuMemAlloc(&y, sizeof hostX));
  CU(cuMemcpyHtoD(x, hostX, sizeof hostX));
  CU(cuMemsetD32(y, 0, N));
  CU(cuCtxSynchronize());

  for (char job[32]; scanf("%31s", job) == 1; fflush(stdout)) {
    if (!strcmp(job, "ready")) puts("{}");
    else if (!strcmp(job, "launch")) timeLaunches(job, launchBatch, BATCH);
    else if (!strcmp(job, "launchAndWait")) timeLaunches(job, launchAndWaitBatch, BATCH);
    else if (!strcmp(job, "graph")) timeGraph();
    else if (!strcmp(job, "pinned") || !strcmp(job, "link")) timeCopies(job, 1);
    else if (!strcmp(job, "array")) timeCopies(job, 0);
    else if (!strcmp(job, "uncached")) printf("{\"uncached\": %f}\n", readModel(O_DIRECT));
    else if (!strcmp(job, "load")) timeLoader();
    else if (!strcmp(job, "evict")) evictModel();
    else if (!strcmp(job, "cache")) readModel(0), printf("{\"laterLoad\": %f}\n", readModel(0));
    else REQUIRE(!"a known job");
  }
}
