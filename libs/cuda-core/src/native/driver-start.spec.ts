import { openContext, u32 } from '..';
import { inProcess, onGpu } from '../testing/rig';
import { describeGiven, missingCompiler, useSandbox } from './testing/prerequisites';

it('opens a context that works, and refuses a device that is not there', async () => {
  const backend = onGpu ? 'cuda' : 'sim';
  await using ctx = await openContext({ backend });
  expect([ctx.kind, ...(await ctx.zeros(u32, 1).download())]).toEqual(['primary', 0]);
  await expect(openContext({ backend, device: 99 })).rejects.toMatchObject({ code: 'NO_DEVICE' });
  await expect(openContext({ device: -1 })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
});

describeGiven(missingCompiler, 'starting the driver in the background', () => {
  const sandbox = useSandbox();
  // Starting needs a deep stack, and ends only when the event loop, or its exit, sets GO.
  const source = `
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    static volatile int starting, started, owners;
    int cuInit(unsigned flags) {
      volatile char deep[4 << 20];
      memset((char *)deep, 1, sizeof deep);
      for (starting = 1; access(getenv("GO"), F_OK); ) usleep(1000);
      usleep(20000);
      return starting = 0, started = deep[0], 0;
    }
    int cuDevicePrimaryCtxRetain(long *context, int device) {
      return started && device == 1 ? (*context = 7, owners++, 0) : 101;
    }
    int cuDevicePrimaryCtxRelease_v2(int device) { return owners--, 0; }
    int cuDriverGetVersion(int *out) { return *out = owners, 0; }
    __attribute__((destructor)) static void unload(void) { if (starting) abort(); }`;
  const run = (body: string) =>
    inProcess(
      `const driver = require(${JSON.stringify(require.resolve('../../dist/driver'))}).nativeDriver();
      const go = () => require('node:fs').writeFileSync(process.env.GO, '');
      ${body}`,
      { WARPLINE_LIBCUDA: sandbox.build('libcuda.so.1', source), GO: sandbox.path('go') },
    );

  it('leaves the event loop free, and releases only a context that it made', () => {
    const owners = run(`
      const out = new Int32Array(1);
      const owners = () => (driver.cuDriverGetVersion(out), out[0]);
      setImmediate(go);
      const [made, refused] = [await driver.startInBackground(1), await driver.startInBackground(2)];
      return [owners(), (refused(), owners()), (made(), owners())];`);
    expect(owners).toEqual([1, 1, 0]);
  });

  it('is waited for by process.exit()', () => {
    const body = `driver.startInBackground(1);
      await new Promise((resolve) => setTimeout(resolve, 20));
      go(), console.log('1'), process.exit();`;
    expect(run(body)).toBe(1);
  });
});
