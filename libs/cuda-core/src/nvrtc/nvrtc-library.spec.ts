import { describeGiven, missingCompiler, useSandbox } from '../native/testing/prerequisites';
import { inProcess } from '../testing/rig';

const sandbox = useSandbox();

/** An NVRTC whose PTX names its own release. */
function standIn(major: number, architectures: number[]): string {
  sandbox.build(
    `${major}/lib/libnvrtc.so.${major}`,
    `static const int archs[] = { ${architectures} };
    static const char ptx[] = "${major}";
    int nvrtcVersion(int *a, int *b) { *a = ${major}; *b = 0; return 0; }
    int nvrtcGetNumSupportedArchs(int *n) { *n = sizeof archs / 4; return 0; }
    int nvrtcGetSupportedArchs(int *to) { memcpy(to, archs, sizeof archs); return 0; }
    int nvrtcCreateProgram(size_t *program) { *program = 1; return 0; }
    int nvrtcCompileProgram(void) { return 0; }
    int nvrtcDestroyProgram(void) { return 0; }
    int nvrtcGetProgramLogSize(void *p, size_t *n) { *n = 0; return 0; }
    int nvrtcGetPTXSize(void *p, size_t *n) { *n = sizeof ptx; return 0; }
    int nvrtcGetPTX(void *p, char *to) { memcpy(to, ptx, sizeof ptx); return 0; }`,
  );
  return sandbox.path(`${major}`);
}

describeGiven(missingCompiler, 'with NVRTC 13 ahead of 12', () => {
  it('takes the first that suits the driver, the device or the arch', () => {
    const variables = { CUDA_HOME: standIn(13, [75, 90]), CUDA_PATH: standIn(12, [70, 75, 90]) };
    const chosen = inProcess(
      `const on = (simulator) => w.findNvrtc(w.openCuda({ backend: 'sim', simulator }).device(0)).version;
      const made = async (arch) => (await w.compile('', { arch, cache: false })).ptx;
      return [
        [on({}), on({ driverVersion: 12040 }), on({ attributes: { COMPUTE_CAPABILITY_MAJOR: 7 } })],
        [await made('sm_90'), await made('sm_70'), await made()],
      ];`,
      { ...variables, WARPLINE_LIBNVRTC: '' },
    );
    expect(chosen).toEqual([
      ['13.0', '12.0', '12.0'],
      ['13', '12', '13'],
    ]);
  });
});
