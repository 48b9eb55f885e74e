import { inspect } from 'node:util';
import { checkBlockLimits, openCuda, ptr, registerCap, struct, u8 } from '..';
import { basicsModule } from '../testing/kernels/generated';
import { useRig } from '../testing/rig';

const rig = useRig();
const { ptx } = basicsModule;

const takingOptions = {
  openCuda: (_, options) => openCuda(options),
  partition: ({ ctx }, options) => ctx.device.partition([8], options),
  alloc: ({ ctx }, options) => ctx.alloc(u8, 1, options),
  zeros: ({ ctx }, options) => ctx.zeros(u8, 1, options),
  'ctx.upload': ({ ctx }, options) => ctx.upload(new Uint8Array(1), options),
  allocPinned: ({ ctx }, options) => ctx.allocPinned(u8, 1, options),
  allocManaged: ({ ctx }, options) => ctx.allocManaged(u8, 1, options),
  readFile: ({ ctx }, options) => ctx.readFile([], options),
  createStream: ({ ctx }, options) => ctx.createStream(options),
  loadModule: ({ ctx }, options) => ctx.loadModule(ptx, options),
  compile: ({ ctx }, options) => ctx.compile('', options),
  compileLibrary: ({ cuda }, options) => cuda.compileLibrary('', options),
  record: ({ ctx }, options) => ctx.createEvent().record(options),
  replay: ({ ctx, to }, options) => ctx.stream.capture(() => to.fill(1)).replay(options),
  fill: ({ to }, options) => to.fill(1, options),
  copyFrom: ({ to, from }, options) => to.copyFrom(from, options),
  copyFromPeer: ({ to, from }, options) => to.copyFromPeer(from, options),
  upload: ({ to }, options) => to.upload(new Uint8Array(1), options),
  uploadSync: ({ to }, options) => to.uploadSync(new Uint8Array(1), options),
  download: ({ to }, options) => to.download(options),
  downloadSync: ({ to }, options) => to.downloadSync(options),
  prefetch: ({ ctx }, options) => ctx.allocManaged(u8, 1).prefetch('host', options),
  suggestBlockSize: ({ append }, options) => append.suggestBlockSize(options),
  struct: (_, options) => struct({ a: u8 }, options),
};

const misuses = {
  'a controller for a signal': ({ to }) => to.download({ signal: new AbortController() }),
  'a fence for a stream': ({ ctx, to }) => to.fill(1, { stream: ctx.stream.fence() }),
  'a pointer to a struct': () => ptr(struct({ a: u8 }) as never),
  'no register count for a cap': () => registerCap(16, undefined as never),
  'a device for its limits': ({ ctx }) =>
    checkBlockLimits('k', { threads: 1, sharedBytes: 0 }, ctx.device),
  'one name for entries': ({ ctx }) => ctx.loadModule(ptx, { entries: 'saxpy' }),
  'no context for addressIn': ({ ctx }) => ctx.allocPinned(u8, 1).addressIn(undefined),
  'no function for whileCurrent': ({ ctx }) => ctx.whileCurrent(undefined),
  'no fields for a struct': () => struct(undefined as never),
  'a device that is a number': ({ cuda }) => cuda.compileLibrary('', { devices: [0] }),
};

const scene = () => ({ ...rig, to: rig.ctx.alloc(u8, 1), from: rig.ctx.alloc(u8, 1) });
const refusal = { name: 'ArgumentError', code: 'INVALID_ARGUMENT' };

it.each(Object.entries(takingOptions))('%s refuses an option given bare', async (_, call) => {
  const given = scene();
  const { signal } = new AbortController();
  for (const bare of [null, -1, rig.ctx.stream, new Uint8Array(1), given.from, signal, u8]) {
    await expect(async () => call(given, bare)).rejects.toMatchObject(refusal);
  }
});

it.each(Object.entries(misuses))('refuses %s', async (_, misuse) => {
  await expect(async () => misuse(scene())).rejects.toMatchObject(refusal);
});

it('says so when a type is from another copy of the library', () => {
  jest.isolateModules(() => {
    const other = jest.requireActual('..');
    expect(() => rig.ctx.alloc(other.u8, 1)).toThrow('another copy of @warpline/cuda-core');
  });
});

it('prints and serialises every object briefly, as an error may hold any', () => {
  const { cuda, ctx, module, append, to } = scene();
  const event = ctx.createEvent();
  event.record();
  const graph = ctx.stream.capture(() => to.fill(1));
  const objects = [
    ctx.device,
    ctx,
    ctx.stream,
    ctx.stream.fence(),
    event,
    graph,
    module,
    append,
    to,
  ];
  for (const object of objects) {
    expect(inspect(object, { depth: null }).length).toBeLessThan(400);
    expect(JSON.stringify(object).length).toBeLessThan(400);
  }
  expect(inspect(cuda)).toContain(ctx.device.name);
  expect(JSON.parse(JSON.stringify(cuda)).devices[0].name).toBe(ctx.device.name);
});
