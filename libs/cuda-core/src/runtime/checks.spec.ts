import { openCuda, struct, u8 } from '..';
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
  struct: (_, options) => struct({ a: u8 }, options),
};

const misuses = {
  'a controller for a signal': ({ to }) => to.download({ signal: new AbortController() }),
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
  for (const bare of [null, -1, rig.ctx.stream, new Uint8Array(1), given.from, signal]) {
    await expect(async () => call(given, bare)).rejects.toMatchObject(refusal);
  }
});

it.each(Object.entries(misuses))('refuses %s', async (_, misuse) => {
  await expect(async () => misuse(scene())).rejects.toMatchObject(refusal);
});
