import { readFileSync, writeFileSync } from 'node:fs';
import { CUresult } from '../driver';
import { describeGiven, missingCompiler, useSandbox } from '../native/testing/prerequisites';
import { inProcess, onGpu } from '../testing/rig';

const sandbox = useSandbox();

/**
 * Runs the body of an async function in a worker, and gives what it has put in `counts` once the
 * worker has gone. `prepare` runs first, on the main thread, and has `worker` and `counts` too.
 */
function inWorker(body: string, prepare = '', env = {}) {
  const script = `
    const { library, ptx, counts } = require('node:worker_threads').workerData;
    const w = require(library);
    const one = { grid: 1, block: 1 };
    function open() {
      const cuda = w.openCuda();
      ['cuMemFreeAsync', 'cuModuleUnload', 'cuDevicePrimaryCtxRelease', 'cuLibraryUnload'].forEach((name, i) => {
        const call = cuda.driver[name];
        cuda.driver[name] = (...args) => {
          const result = call(...args);
          if (result === 0) counts[i]++;
          return result;
        };
      });
      const ctx = cuda.device(0).primaryContext();
      const module = ctx.loadModule(ptx);
      return { cuda, ctx, module, hold: module.kernel('hold', [w.ptr(), w.ptr()]) };
    }
    (async () => { ${body} })();`;
  const [arrays, modules, contexts, libraries, answer] = inProcess(
    `const library = Object.values(require.cache).find((module) => module.exports === w).filename;
    const counts = new Int32Array(new SharedArrayBuffer(20));
    const { Worker } = require('node:worker_threads');
    const options = { eval: true, execArgv: [], workerData: { library, ptx, counts } };
    const worker = new Worker(${JSON.stringify(script)}, options);
    worker.on('error', (error) => { if (error.message !== 'on purpose') throw error; });
    ${prepare}
    await new Promise((resolve) => worker.on('exit', resolve));
    return [...counts];`,
    env,
  );
  return { arrays, modules, contexts, libraries, answer };
}

it('finishes its frees before a worker ends', () => {
  const freed = inWorker(`
    const { ctx, hold } = open();
    const mailbox = new Uint32Array(4096);
    hold.launch(one, ctx.register(mailbox), null);
    ctx.dispose();
    // Only the pending frees keep the worker alive until this fires.
    setTimeout(() => (mailbox[0] = 1), 300).unref();`);
  expect(freed).toMatchObject({ modules: 1, contexts: 1 });
});

it.each(['return', 'process.exit()', 'throw new Error("on purpose")'])(
  'frees what a worker still owns at %s, after its own exit listeners',
  (ending) => {
    const freed = inWorker(`
      const { cuda, ctx, module } = open();
      const append = module.kernel('append', [w.ptr(), w.u32]);
      const value = ctx.zeros(w.u32, 1);
      globalThis.library = cuda.loadLibrary(ptx);
      process.on('exit', () => {
        counts[4] = value.downloadSync()[0];
        append.launch(one, value, 1);
      });
      await ctx.synchronize();
      append.launch(one, value, 7);
      ${ending};`);
    expect(freed).toEqual({ arrays: 1, modules: 1, contexts: 1, libraries: 1, answer: 7 });
  },
);

it('lets a worker exit behind a resident kernel, and frees nothing under it', () => {
  const freed = inWorker(
    `
    const { ctx, hold } = open();
    const mailbox = ctx.allocPinned(w.u32, 2);
    mailbox.view.fill(0);
    hold.launch(one, mailbox, ctx.alloc(w.u32, 1));
    require('node:worker_threads').parentPort.postMessage(mailbox.hostAddress);
    process.exit();`,
    // On a GPU the kernel and its memory outlive the worker, and it would otherwise hold up the next test.
    `worker.on('message', (address) => worker.on('exit', () => ${onGpu} &&
      require(require('node:path').join(library, '../native/libc')).libc().memset(address, 1, 1)));`,
  );
  expect(freed).toMatchObject({ arrays: 0, modules: 0, contexts: 0 });
});

it('leaves no descriptor or memory when workers end in the middle of transfers', () => {
  const file = sandbox.path('bytes');
  writeFileSync(file, Buffer.alloc(20e6));
  // Far more than other tests' processes take of a GPU meanwhile.
  const arrayBytes = (onGpu ? 12 : 1) * 2 ** 30;
  const script = `
    const { parentPort, workerData: { library, ending } } = require('node:worker_threads');
    const w = require(library);
    const ctx = w.openCuda().device(0).primaryContext();
    const fd = require('node:fs').openSync(${JSON.stringify(file)}, 'r');
    const into = ctx.alloc(w.u8, ${arrayBytes}).slice(0, 20e6);
    ctx.allocPinned(w.u8, 2 ** 26).view.fill(1);
    ctx.reserve(w.u8, 2 ** 28).grow(2 ** 28);
    const stream = ctx.createStream();
    (async () => {
      const host = new Uint8Array(1e7).fill(1);
      const other = await ctx.upload(host);
      await ctx.readFile([{ fd, fileOffset: 0, into: into.slice(0, 3e6) }]);
      other.download({ stream, into: host });
      const onProgress = () => setImmediate(() => eval(ending));
      for (;;) await ctx.readFile([{ fd, fileOffset: 0, into }], { onProgress });
    })();`;
  const [first, ...later] = inProcess(`
    const { Worker } = require('node:worker_threads');
    const library = Object.values(require.cache).find((module) => module.exports === w).filename;
    const { leftoverLists } = require(library + '/../native/leftovers');
    const ctx = w.openCuda().device(0).primaryContext();
    const states = [];
    for (const ending of ['process.exit()', 'throw new Error()', 'parentPort.postMessage(0)', 'process.exit()']) {
      const worker = new Worker(${JSON.stringify(script)}, { eval: true, execArgv: [], workerData: { library, ending } });
      worker.on('error', (error) => { if (error.message) throw error; });
      worker.on('message', () => worker.terminate());
      await new Promise((resolve) => worker.on('exit', resolve));
      while (leftoverLists().some(({ owner }) => owner)) await new Promise((resolve) => setTimeout(resolve, 10));
      const descriptors = require('node:fs').readdirSync('/proc/self/fd').length;
      states.push({ descriptors, host: process.memoryUsage.rss(), free: ctx.memoryInfo().free });
    }
    return states;`);
  expect(later.map(({ descriptors }) => descriptors)).toEqual(Array(3).fill(first.descriptors));
  // One worker's pinned array alone would pass this limit.
  expect(later[2].host - first.host).toBeLessThan(2 ** 26);
  expect(first.free - later[2].free).toBeLessThan(0.75 * arrayBytes);
});

describeGiven(onGpu ? undefined : 'a GPU', 'a terminated worker', () => {
  it('keeps a registered array for the kernel that uses it', () => {
    const { answer } = inWorker(
      `const { ctx, hold } = open();
      const mailbox = ctx.register(new Uint32Array(2 ** 24));
      hold.launch(one, mailbox, null);
      require('node:worker_threads').parentPort.postMessage(mailbox.hostAddress);
      for (;;);`,
      `const ctx = w.openCuda().device(0).primaryContext();
      const [address] = await require('node:events').once(worker, 'message');
      worker.terminate();
      await new Promise((resolve) => setTimeout(resolve, 200));
      require(library + '/../native/libc').libc().memset(address, 1, 1);
      worker.prependListener('exit', () => {
        counts[4] = ctx.whileCurrent(() => ctx.device.driver.cuMemHostGetFlags(new Int32Array(1), address));
      });`,
    );
    expect(answer).toBe(CUresult.CUDA_ERROR_INVALID_VALUE);
  });
});

describeGiven(missingCompiler, 'a worker that is terminated', () => {
  it('has its arrays unregistered first, and only those that still are', () => {
    const source = `
      #include <stdio.h>
      #include <stdlib.h>
      int cuInit(unsigned flags) { return 0; }
      int cuMemHostUnregister(unsigned char *array) {
        FILE *log = fopen(getenv("LOG"), "a");
        return fprintf(log, "%d ", *array), fclose(log);
      }`;
    inWorker(
      `const native = (name) => require(library + '/../native/' + name);
      const { forgetRegistered, unregisterWhenWorkerEnds } = native('registered-arrays');
      native('native-driver').nativeDriver();
      globalThis.arrays = [1, 2, 3].map((value) => new Uint8Array(2 ** 26).fill(value, 0, 1));
      const addresses = arrays.map(native('host-memory').addressOf);
      addresses.forEach(unregisterWhenWorkerEnds);
      forgetRegistered(addresses[0]);
      require('node:worker_threads').parentPort.postMessage(0);
      for (;;);`,
      `worker.on('message', () => worker.terminate());`,
      { WARPLINE_LIBCUDA: sandbox.build('libcuda.so.1', source), LOG: sandbox.path('log') },
    );
    expect(readFileSync(sandbox.path('log'), 'utf8')).toBe('3 2 ');
  });

  it('while the driver loads does not abort the process', () => {
    const source = `
      #include <signal.h>
      #include <unistd.h>
      int cuInit(unsigned flags) { return 0; }
      __attribute__((constructor)) static void load(void) { kill(getpid(), SIGUSR2); usleep(500000); }`;
    const { answer } = inWorker(
      `counts[4] = 1; w.openCuda({ backend: 'cuda' });`,
      `process.on('SIGUSR2', () => worker.terminate());`,
      { WARPLINE_LIBCUDA: sandbox.build('libcuda.so.1', source) },
    );
    expect(answer).toBe(1);
  });
});
