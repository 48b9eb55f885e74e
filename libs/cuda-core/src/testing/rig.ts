import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { type Context, f32, i32, type Module, openCuda, ptr, type Stream, u32 } from '..';
import { simulatedDriver, type SimulatorOptions } from '../sim';
import { basicsModule } from './kernels/generated';

export const onGpu = process.env.WARPLINE_TEST_BACKEND === 'cuda';
export const one = { grid: 1, block: 1 };

/** A context with the common kernels bound: on hardware, binding may wait for a running kernel. */
export function rigOn(ctx: Context) {
  const module: Module = ctx.loadModule(basicsModule.ptx);
  const holdKernel = module.kernel('hold', [ptr(u32), ptr(u32)]);
  const mailboxes = ctx.allocPinned(u32, 64);
  const flags = mailboxes.view.fill(0);
  let used = 0;
  return {
    ctx,
    module,
    append: module.kernel('append', [ptr(u32), u32]),
    saxpy: module.kernel('saxpy', [f32, ptr(f32), ptr(f32), i32]),
    /** Keeps a stream busy with a resident kernel until the result is released. */
    hold(stream?: Stream, out: Parameters<typeof holdKernel.launch>[2] = null) {
      const at = 2 * used++;
      holdKernel.launch({ ...one, stream }, mailboxes.slice(at, at + 2), out);
      return {
        release: (value = 1) => void (flags[at] = value),
        /** False once the kernel has ended, whether released or timed out. */
        get holding() {
          return flags[at + 1] === 0;
        },
      };
    },
    releaseAll: () => void flags.fill(1),
  };
}

export function simulated(options?: SimulatorOptions) {
  const driver = simulatedDriver(options);
  return { driver, cuda: openCuda({ driver }) };
}

export function expectNothingAlive(driver: ReturnType<typeof simulatedDriver>) {
  expect(Object.entries(driver.live()).filter(([, count]) => count !== 0)).toEqual([]);
}

/** A fresh rig for each test on the backend under test. On the simulator, a leak fails the test. */
export function useRig() {
  const rig = {} as ReturnType<typeof rigOn> & { cuda: ReturnType<typeof openCuda> };
  let driver: ReturnType<typeof simulatedDriver> | undefined;
  // Making the primary context anew for every test would take 0.3 s each time.
  let retained: Context | undefined;
  beforeAll(() => void (retained = onGpu ? openCuda().device(0).primaryContext() : undefined));
  afterAll(() => retained?.[Symbol.asyncDispose]());
  beforeEach(() => {
    driver = onGpu ? undefined : simulatedDriver();
    const cuda = openCuda({ driver });
    Object.assign(rig, rigOn(cuda.device(0).primaryContext()), { cuda });
  });
  afterEach(async () => {
    if (!rig.ctx.disposed) rig.releaseAll();
    await rig.ctx[Symbol.asyncDispose]();
    if (driver) expectNothingAlive(driver);
  });
  return rig;
}

export function codeOf(work: () => unknown) {
  try {
    work();
  } catch (error) {
    return (error as { code?: string }).code ?? error;
  }
  return 'no error';
}

/** What `append` leaves after each digit in turn. */
export const appended = (digits: number[]) =>
  digits.reduce((value, digit) => (Math.imul(value, 31) + digit) >>> 0, 0);

export const sameBytes = (a: ArrayBufferView, b: ArrayBufferView) =>
  Buffer.from(a.buffer, a.byteOffset, a.byteLength).equals(
    Buffer.from(b.buffer, b.byteOffset, b.byteLength),
  );

/** Runs the body of an async function in a new process, on the built library, and gives its result. */
export function inProcess(body: string, env: Record<string, string | undefined> = {}) {
  const script = `
    const w = require(${JSON.stringify(join(__dirname, '../../dist'))});
    const ptx = ${JSON.stringify(basicsModule.ptx)};
    const one = { grid: 1, block: 1 };
    const turn = () => new Promise((resolve) => setImmediate(resolve));
    (async () => { ${body} })().then((result) => console.log(JSON.stringify(result)));`;
  const output = execFileSync(process.execPath, ['--expose-gc', '--no-warnings', '-'], {
    input: script,
    encoding: 'utf8',
    timeout: 55_000,
    env: { ...process.env, WARPLINE_BACKEND: onGpu ? 'cuda' : 'sim', ...env },
  });
  return JSON.parse(output);
}
