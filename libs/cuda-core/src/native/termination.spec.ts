import { spawnSync } from 'node:child_process';
import { join } from 'node:path';

const native = join(__dirname, '../../dist/native/');

/** Runs the body of an async function in a process that has not imported Warpline. */
function inBareProcess(body: string, flags: string[] = []) {
  const input = `
    const { Worker } = require('node:worker_threads');
    const native = ${JSON.stringify(native)};
    (async () => { ${body} })().then((result) => console.log(String(result)));`;
  const options = { input, encoding: 'utf8', timeout: 55_000 } as const;
  const { status, stdout, stderr } = spawnSync(process.execPath, [...flags, '-'], options);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return stdout.trim();
}

/**
 * Stops workers while they repeat `work`, and gives how many it stopped. `stop` has `worker`.
 * A worker that `nests` starts another to do the work. The main thread runs `first` before all that.
 */
function stopDuring(
  work: string,
  { stop = 'await worker.terminate()', nests = false, first = '' },
) {
  const script = `
    const { Worker, workerData } = require('node:worker_threads');
    const { native, started, nests, script } = workerData;
    const [{ withKoffi }, { bindProcessFunction }, { SharedLibrary }, { addressOf, viewAt }] =
      ['koffi', 'libc', 'shared-library', 'host-memory'].map((name) => require(native + name));
    const start = () => (Atomics.store(started, 0, 1), Atomics.notify(started, 0));
    if (nests) new Worker(script, { eval: true, workerData: { ...workerData, nests: false } });
    else { ${work} }`;
  return inBareProcess(`
    ${first};
    const script = ${JSON.stringify(script)};
    let stopped = 0;
    for (; stopped < 2; stopped++) {
      const started = new Int32Array(new SharedArrayBuffer(4));
      const workerData = { native, started, script, nests: ${nests} };
      const worker = new Worker(script, { eval: true, execArgv: [], workerData });
      while (!started[0]) await new Promise((resolve) => setTimeout(resolve, 1));
      ${stop};
    }
    return stopped;`);
}

// Each loop spends nearly all its time in koffi, so that an unguarded stop would land there.
const BIND = `for (;;) bindProcessFunction('abs', 'int', ['int']), start();`;

describe.each([
  ['has imported Warpline', `require(native + '..')`],
  ['has not imported Warpline', ''],
])('a main thread that %s', (_, first) => {
  it.each([
    [
      'koffi loads',
      `withKoffi(() => {});
    const addon = Object.keys(require.cache).find((path) => path.endsWith('koffi.node'));
    for (;;) withKoffi(() => process.dlopen({ exports: {} }, addon)), start();`,
    ],
    ['functions are bound', BIND],
    [
      'views are made',
      `for (const bytes = Buffer.alloc(8); ; start()) viewAt(addressOf(bytes), 8);`,
    ],
    [
      'structs are passed',
      `const abs = new SharedLibrary('libc.so.6', 'abs').bind('abs', 'struct128');
    for (const bytes = new Uint8Array(128); ; start()) abs(bytes);`,
    ],
  ])('survives worker.terminate() while %s', (_, work) => {
    expect(stopDuring(work, { first })).toBe('2');
  });

  it('survives the termination of a thread above the worker', () => {
    expect(stopDuring(BIND, { first, nests: true })).toBe('2');
  });

  it('keeps the exit status of a process whose worker is in koffi', () => {
    expect(stopDuring(BIND, { first, stop: `console.log('exited'); process.exit()` })).toBe(
      'exited',
    );
  });
});

it('survives worker.terminate() by a main thread that never turns its event loop', () => {
  const first = 'globalThis.setTimeout = (resolve) => resolve()';
  expect(stopDuring(BIND, { first })).toBe('2');
});

it('lets a worker go on while the main thread waits for it in a native call', () => {
  const script = `
    const { workerData: { native, semaphore } } = require('node:worker_threads');
    require(native + 'libc').bindProcessFunction('sem_post', 'int', ['void *'])(semaphore);`;
  const body = `
    const libc = require(${JSON.stringify(require.resolve('koffi'))}).load(null);
    const semaphore = new Uint8Array(new SharedArrayBuffer(32));
    libc.func('int sem_init(void *, int, int)')(semaphore, 0, 0);
    new Worker(${JSON.stringify(script)}, { eval: true, workerData: { native, semaphore } });
    return libc.func('int sem_wait(void *)')(semaphore);`;
  expect(inBareProcess(body)).toBe('0');
});

it('works in a worker where the permission model forbids the inspector', () => {
  const known = process.allowedNodeEnvironmentFlags.has('--permission');
  const permission = known ? '--permission' : '--experimental-permission';
  const allowed = ['--allow-fs-read=*', '--allow-worker', '--allow-addons', '--no-warnings'];
  const script = `
    const { parentPort, workerData } = require('node:worker_threads');
    parentPort.postMessage(require(workerData + 'libc').libc().getenv('NO SUCH VARIABLE'));`;
  const body = `
    const worker = new Worker(${JSON.stringify(script)}, { eval: true, workerData: native });
    return (await require('node:events').once(worker, 'message'))[0];`;
  expect(inBareProcess(body, [permission, ...allowed])).toBe('null');
});
