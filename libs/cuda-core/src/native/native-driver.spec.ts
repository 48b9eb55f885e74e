import { symlinkSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { CUlaunchConfig } from '../driver/generated/structs';
import { addressOf } from './host-memory';
import { describeGiven, missingCompiler, thrownBy, useSandbox } from './testing/prerequisites';

const DRIVER = `
typedef struct { unsigned grid[3], block[3], shared; void *stream, *attrs; unsigned count; } Config;
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int cuMemAlloc(unsigned *pointer, unsigned bytes) { return 999; }
int cuMemAlloc_v2(uint64_t *pointer, size_t bytes) { *pointer = bytes; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strncpy(name, "Test GPU", size); return device; }
int cuModuleGetFunction(uint64_t *out, void *module, const char *name) {
  *out = (uint64_t)module;
  return strcmp(name, "größe") ? 500 : 0;
}
int cuLaunchKernel(void *f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, void *stream, uint64_t *out, void *extra) {
  uint64_t seen[] = {(uint64_t)f, gx, gy, gz, bx, by, bz, shared, (uint64_t)stream, (uint64_t)extra};
  memcpy(out, seen, sizeof seen);
  return 0;
}
int cuLaunchKernelEx(const Config *config, void *f, uint64_t *out, void *extra) {
  out[0] = config->block[1]; out[1] = (uint64_t)config->stream; out[2] = config->count;
  return 0;
}`;

const blasSource = (major: number) => `
int cublasCreate_v2(void **handle) { return 0; }
int cublasGetProperty(int which, int *value) { *value = which ? 4 : ${major}; return 0; }
int cublasGemmStridedBatchedEx(int64_t *out, int ta, int tb, int m, int n, int k, float *alpha,
    void *a, int at, int lda, long long sa, void *b, int bt, int ldb, long long sb, float *beta,
    void *c, int ct, int ldc, long long sc, int batches, int compute, int algo) {
  int64_t seen[] = {ta, tb, m, n, k, *alpha, (int64_t)a, at, lda, sa, (int64_t)b, bt, ldb, sb,
                    *beta, (int64_t)c, ct, ldc, sc, batches, compute, algo};
  memcpy(out, seen, sizeof seen);
  return 0;
}`;

const sandbox = useSandbox();

/** The module as a new thread sees it, with nothing loaded. */
function freshModule(driverFile: string): typeof import('./native-driver') {
  process.env.WARPLINE_LIBCUDA = driverFile;
  delete process.env.WARPLINE_LIBCUBLAS;
  jest.resetModules();
  return require('./native-driver');
}

const testDriver = () => freshModule(sandbox.build('libcuda.so.1', DRIVER)).nativeDriver();

describeGiven(missingCompiler, 'the native driver, over a C library', () => {
  it('is loaded once, and names the real file behind a link', () => {
    const file = sandbox.build('libcuda.so.535.1', DRIVER);
    symlinkSync(file, sandbox.path('libcuda.so.1'));
    const { nativeDriver } = freshModule(sandbox.path('libcuda.so.1'));
    expect(nativeDriver()).toMatchObject({ backend: 'cuda', location: file });
    expect(nativeDriver()).toBe(nativeDriver());
  });

  it('calls the versioned symbol, with all 64 bits', () => {
    const driver = testDriver();
    const out = new BigUint64Array(1);
    for (const size of [2 ** 31, 2 ** 32 + 1, 2 ** 53 - 1, 2n ** 63n, 2n ** 64n - 1n]) {
      expect(driver.cuMemAlloc(out, size)).toBe(0);
      expect(out[0]).toBe(BigInt(size));
    }
  });

  it('writes through views at an offset and through addresses, and passes text', () => {
    const driver = testDriver();
    const memory = new BigUint64Array(new ArrayBuffer(32));
    driver.cuMemAlloc(memory.subarray(1), 1);
    driver.cuMemAlloc(new DataView(memory.buffer, 16), 2);
    driver.cuMemAlloc(addressOf(memory) + 24, 3);
    expect(driver.cuModuleGetFunction(BigInt(addressOf(memory)), 2 ** 46, 'größe')).toBe(0);
    expect([...memory]).toEqual([2n ** 46n, 1n, 2n, 3n]);
    expect(driver.cuModuleGetFunction(memory, 0, Buffer.from('größe\0'))).toBe(0);
    expect(driver.cuModuleGetFunction(memory, 0, 'other')).toBe(500);
    const name = Buffer.alloc(8);
    expect(driver.cuDeviceGetName(name, name.length, -2)).toBe(-2);
    expect(name.toString()).toBe('Test GPU');
  });

  it('passes the arguments that spill onto the stack', () => {
    const out = new BigUint64Array(10);
    testDriver().cuLaunchKernel(2 ** 40, 2 ** 32 - 1, 2, 3, 4, 5, 6, 7, 2 ** 47, out, null);
    expect([...out].map(Number)).toEqual([2 ** 40, 2 ** 32 - 1, 2, 3, 4, 5, 6, 7, 2 ** 47, 0]);
  });

  it('passes a struct in its generated layout', () => {
    const { size, fields } = CUlaunchConfig;
    const config = Buffer.alloc(size);
    config.writeUInt32LE(11, fields.blockDimY.offset);
    config.writeBigUInt64LE(2n ** 45n, fields.hStream.offset);
    config.writeUInt32LE(3, fields.numAttrs.offset);
    const out = new BigUint64Array(3);
    testDriver().cuLaunchKernelEx(config, 0, out, null);
    expect([...out]).toEqual([11n, 2n ** 45n, 3n]);
  });

  it("replaces a function by koffi's own once it is bound, and stays a fast object", () => {
    const driver = testDriver();
    const copy = { ...driver };
    expect(driver.cuInit).not.toHaveProperty('async');
    driver.cuInit(0);
    expect(driver.cuInit).toHaveProperty('async');
    expect(copy.cuInit(0)).toBe(0);
    setFlagsFromString('--allow-natives-syntax');
    expect(new Function('table', 'return %HasFastProperties(table)')(driver)).toBe(true);
  });

  it('fails only the function that an older driver lacks, naming both versions', () => {
    const driver = testDriver();
    expect([driver.has('cuFuncGetParamInfo'), driver.has('cuMemAlloc')]).toEqual([false, true]);
    expect(thrownBy(() => driver.cuFuncGetParamInfo(0, 0, null, null))).toMatchObject({
      code: 'UNSUPPORTED',
      feature: 'cuFuncGetParamInfo',
      needsVersion: '12.4',
      message: expect.stringMatching(/12\.4 or later.*is for CUDA 12\.2/),
    });
    expect(driver.cuInit(0)).toBe(0);
  });

  it('says which file is the stub', () => {
    const stub = sandbox.build('stubs/libcuda.so', 'int cuInit(unsigned flags) { return 34; }');
    const { nativeDriver, explainInitFailure } = freshModule(stub);
    const error = explainInitFailure(nativeDriver(), nativeDriver().cuInit(0));
    expect(error.code).toBe('NO_DRIVER');
    expect(error.message).toContain(`${stub} is the toolkit's stub`);
  });

  it.each([
    ['is missing', () => sandbox.path('none.so'), /^not found$/],
    ['is no library', () => sandbox.write('text.so', 'text'), /file too short/],
    ['is another library', () => sandbox.build('other.so', 'int other;'), /does not export cuInit/],
  ])('tries nothing else when the override %s', (_, make, reason) => {
    const path = make();
    expect(thrownBy(freshModule(path).nativeDriver)).toMatchObject({
      code: 'NO_DRIVER',
      tried: [{ path, reason: expect.stringMatching(reason) }],
      message: expect.stringContaining('WARPLINE_LIBCUDA'),
    });
  });

  it('loads the cuBLAS that suits the driver, and passes it all 23 arguments', () => {
    const { nativeDriver, findBlas } = freshModule(sandbox.build('libcuda.so.1', DRIVER));
    sandbox.build('kit/lib64/libcublas.so.13', blasSource(13));
    const path = sandbox.build('kit/lib64/libcublas.so.12', blasSource(12));
    process.env.CUDA_HOME = sandbox.path('kit');
    expect(findBlas()).toEqual({ path, version: '12.4' });

    const out = new BigInt64Array(new ArrayBuffer(22 * 8));
    const matrix = (n: number) => [2 ** 40 + n, n + 1, n + 2, 2 ** 33 + n] as const;
    const [a, b, c] = [matrix(10), matrix(20), matrix(30)];
    const [alpha, beta] = [Float32Array.of(6), Float32Array.of(7)];
    const blas = nativeDriver().blas();
    blas.cublasGemmStridedBatchedEx(
      addressOf(out),
      1,
      2,
      3,
      4,
      5,
      alpha,
      ...a,
      ...b,
      beta,
      ...c,
      8,
      68,
      -1,
    );
    expect([...out].map(Number)).toEqual([1, 2, 3, 4, 5, 6, ...a, ...b, 7, ...c, 8, 68, -1]);
  });
});

it("prefers WSL's driver, and never asks for libcuda.so", () => {
  const { DRIVER_CANDIDATES } = freshModule('');
  expect(DRIVER_CANDIDATES.slice(0, 2)).toEqual(['/usr/lib/wsl/lib/libcuda.so.1', 'libcuda.so.1']);
  expect(DRIVER_CANDIDATES.filter((name) => !name.endsWith('.so.1'))).toEqual([]);
});
