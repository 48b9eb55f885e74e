import { inProcess } from '../testing/rig';

/**
 * Stops workers while they repeat `work`, and gives how many it stopped. `stop` has `worker`.
 * A worker that `nests` starts another to do the work.
 */
function stopDuring(work: string, { stop = 'await worker.terminate()', nests = false, times = 2 }) {
  const script = `
    const { Worker, workerData } = require('node:worker_threads');
    const { native, started, nests, script } = workerData;
    const [{ withKoffi }, { bindProcessFunction }, { SharedLibrary }, { addressOf, viewAt }] =
      ['koffi', 'libc', 'shared-library', 'host-memory'].map((name) => require(native + name));
    const start = () => (Atomics.store(started, 0, 1), Atomics.notify(started, 0));
    if (nests) new Worker(script, { eval: true, workerData: { ...workerData, nests: false } });
    else { ${work} }`;
  return inProcess(`
    const { Worker } = require('node:worker_threads');
    const native = Object.values(require.cache).find((module) => module.exports === w).path + '/native/';
    const script = ${JSON.stringify(script)};
    let stopped = 0;
    for (; stopped < ${times}; stopped++) {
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

it.each([
  [
    'koffi loads',
    `withKoffi(() => {});
    const addon = Object.keys(require.cache).find((path) => path.endsWith('koffi.node'));
    for (;;) withKoffi(() => process.dlopen({ exports: {} }, addon)), start();`,
  ],
  ['functions are bound', BIND],
  ['views are made', `for (const bytes = Buffer.alloc(8); ; start()) viewAt(addressOf(bytes), 8);`],
  [
    'structs are passed',
    `const abs = new SharedLibrary('libc.so.6', 'abs').bind('abs', 'struct128');
    for (const bytes = new Uint8Array(128); ; start()) abs(bytes);`,
  ],
])('survives worker.terminate() while %s', (_, work) => {
  expect(stopDuring(work, {})).toBe(2);
});

it('survives the termination of a thread above the worker', () => {
  expect(stopDuring(BIND, { nests: true })).toBe(2);
});

it('keeps the exit status of a process whose worker is in koffi', () => {
  expect(stopDuring(BIND, { stop: `console.log('"exited"'); process.exit()` })).toBe('exited');
});
