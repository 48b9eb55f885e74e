const { u32, u64, u8 } = require('@warpline/cuda-core');
const { checkEqual, defineSuite, needs } = require('../../dist');
const { faultsModule } = require('../../dist/kernels/generated');

const named = (cases) =>
  Object.entries(cases).map(([id, run]) => ({ id, name: id, ...(run.call ? { run } : run) }));

const works = async ({ zeros }) => checkEqual(await zeros(u32, 4).download(), [0, 0, 0, 0]);
const sayPid = () => console.log(process.pid);

exports.deaths = defineSuite(
  'deaths',
  named({
    before: sayPid,
    'wrong-answer': () => checkEqual([1, 2, 3], [1, 2, 4], 'Counting'),
    'after-wrong-answer': sayPid,
    'throws-text': () => Promise.reject('text'),
    fault({ load }) {
      load(faultsModule.ptx).kernel('writeTo', [u64]).launch({ grid: 1, block: 1 }, 8);
    },
    'after-fault': works,
    crash() {
      console.error('last words');
      process.kill(process.pid, 'SIGKILL');
    },
    exit: () => process.exit(0),
    'unhandled-rejection': () => void Promise.reject(new Error('dropped')),
    'after-deaths': works,
  }),
);

exports.leaks = defineSuite(
  'leaks',
  named({
    array: ({ context }) => void context.zeros(u8, 16),
    'pinned-and-event': ({ context }) => void [context.allocPinned(u8, 1), context.createEvent()],
    graph({ context, own, zeros }) {
      const [stream, data] = [own(context.createStream()), zeros(u8, 1)];
      return context.synchronize().then(() => stream.capture(() => data.fill(1, { stream })));
    },
    context: ({ device }) => void (exports.kept = device.createContext()),
    raw({ context, driver }) {
      context.whileCurrent(() => driver.cuMemAlloc(new BigUint64Array(1), 16));
    },
    async tidy({ context, device, upload }) {
      await upload(new Uint8Array(2 ** 20));
      context.alloc(u8, 16, { stream: context.stream }).dispose();
      device.createContext().dispose();
    },
  }),
);

exports.placement = defineSuite(
  'placement',
  named({
    device: ({ random }) => console.log(random.bits(u32, 2).join()),
    pair: {
      on: 'pair',
      run: ({ context, peer }) => console.log(context.device.ordinal, peer.device.ordinal),
    },
    contexts: {
      on: 'two-contexts',
      run: ({ peer }) => console.log(peer.kind, peer.device.ordinal),
    },
    machine: { on: 'machine', run: ({ devices }) => console.log(devices.length) },
    managed: { needs: [needs.managedMemory], run: works },
    'broken-need': { on: 'machine', needs: [() => checkEqual(1, 2, 'The need')], run: works },
    environment: {
      on: 'machine',
      environment: { HOME: undefined, GREETING: 'hello' },
      run: () => console.log(process.env.HOME, process.env.GREETING),
    },
  }),
);
