import { openCuda, ptr, u32, u8 } from '..';
import {
  codeOf,
  expectNothingAlive,
  inProcess,
  one,
  rigOn,
  simulated,
  useRig,
} from '../testing/rig';

const rig = useRig();

describe('devices', () => {
  it('describe themselves', () => {
    const { device } = rig.ctx;
    expect(device.uuid).toMatch(/^GPU-[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
    expect(device.pciAddress).toMatch(/^[\da-f]+:[\da-f]{2}:[\da-f]{2}\.\d$/i);
    expect([device.attribute('WARP_SIZE'), device.limits.threadsPerBlock]).toEqual([32, 1024]);
    expect(rig.ctx.memoryInfo().total).toBe(device.totalMemory);
    expect(codeOf(() => device.attribute('WARP'))).toBe('INVALID_ARGUMENT');
    expect(codeOf(() => rig.cuda.device(99))).toBe('NO_DEVICE');
    expect(openCuda({ driver: rig.cuda.driver })).toBe(rig.cuda);
  });

  it('come from the backend that the environment names', () => {
    const body = 'try { return w.openCuda().backend } catch (error) { return error.message }';
    expect(inProcess(body, { WARPLINE_BACKEND: 'sim' })).toBe('sim');
    expect(inProcess(body, { WARPLINE_BACKEND: 'simm' })).toMatch(/one of cuda, sim, not 'simm'/);
  });

  it('are not touched, nor the simulator loaded, by an import', () => {
    const loaded = inProcess('return Object.keys(require.cache)');
    expect(
      loaded.filter((file) => /koffi[/\\]|[/\\]sim[/\\]|ptx.dist.(compile|runtime)/.test(file)),
    ).toEqual([]);
  });
});

describe('contexts', () => {
  it('work whatever is current, and leave it current', async () => {
    const current = () => {
      const handle = new BigUint64Array(1);
      rig.cuda.driver.cuCtxGetCurrent(handle);
      return Number(handle[0]);
    };
    await using foreign = rig.ctx.device.createContext();
    const seen = foreign.whileCurrent(() => {
      using own = rig.ctx.device.createContext();
      using value = rig.ctx.zeros(u32, 1);
      own.alloc(u8, 8);
      rig.append.launch(one, value, 5);
      return [value.downloadSync()[0], current()];
    });
    expect([...seen, current()]).toEqual([5, foreign.handle, 0]);
  });

  it('that own the same primary context share memory, and are disposed apart', async () => {
    const sibling = rig.ctx.device.primaryContext();
    using mine = rig.ctx.zeros(u32, 1);
    mine.copyFrom(await sibling.upload(Uint32Array.of(3)));
    await sibling[Symbol.asyncDispose]();
    expect([sibling.handle, ...(await mine.download())]).toEqual([rig.ctx.handle, 3]);
  });

  it('refuse memory and streams that they cannot reach, naming both', async () => {
    await using own = rig.ctx.device.createContext();
    const [theirs, pinned] = [own.alloc(u32, 1), own.allocPinned(u32, 1)];
    expect([rig.ctx.canReach(theirs), rig.ctx.canReach(pinned)]).toEqual([false, true]);
    expect(() => rig.append.launch(one, theirs, 1)).toThrow(
      `${rig.ctx} cannot reach memory of the ${own}`,
    );
    expect(codeOf(() => rig.ctx.alloc(u32, 1).copyFrom(theirs))).toBe('UNREACHABLE_MEMORY');
    expect(codeOf(() => rig.append.launch({ ...one, stream: own.stream }, pinned, 1))).toBe(
      'INVALID_ARGUMENT',
    );
    expect(codeOf(() => rig.ctx.enablePeerAccess(own))).toBe('UNSUPPORTED');
  });

  it('read back their limits', async () => {
    await using own = rig.ctx.device.createContext();
    await own.setLimit('stackBytes', 2048);
    await own.setLimit('heapBytes', 2 ** 24);
    expect([own.getLimit('stackBytes'), own.getLimit('heapBytes')]).toEqual([2048, 2 ** 24]);
  });
});

describe('green contexts', () => {
  it('run on disjoint SMs when they come from one partition', async () => {
    const parts = rig.ctx.device.partition([8, 16]);
    const used = [];
    for (const part of parts) {
      await using ctx = part;
      const seen = ctx.zeros(u32, 256);
      rigOn(ctx)
        .module.kernel('smIds', [ptr(u32)])
        .launch({ grid: 512, block: 64 }, seen);
      used.push([...(await seen.download())].flatMap((hit, id) => (hit ? [id] : [])));
    }
    expect(used.map((ids) => ids.length)).toEqual([8, 16]);
    expect(new Set(used.flat()).size).toBe(24);
  });

  it('have an exact size unless asked to round up', async () => {
    const { device } = rig.ctx;
    expect(() => device.greenContext({ sms: 9 })).toThrow(/exactly 9 of .* 8, 16, 24/);
    await using green = device.greenContext({ sms: 9, roundUp: true });
    expect([green.kind, green.sms, green.canReach(rig.ctx.alloc(u8, 1))]).toEqual([
      'green',
      16,
      true,
    ]);
    expect(codeOf(() => device.greenContext({ sms: device.sms + 1 }))).toBe('LIMIT_EXCEEDED');
    expect(codeOf(() => device.partition(Array(40).fill(8)))).toBe('LIMIT_EXCEEDED');
  });

  it('fail alone on an older driver, naming the version', () => {
    const device = simulated({ driverVersion: 12_000 }).cuda.device(0);
    expect(() => device.greenContext({ sms: 8 })).toThrow(
      expect.objectContaining({ needsVersion: '12.5' }),
    );
  });
});

it('reaches a peer’s plain and stream-ordered memory once access is enabled, one way', async () => {
  const { driver, cuda } = simulated({ devices: 3, peerAccess: [[0, 1]] });
  const [a, b, c] = cuda.devices.map((device) => device.primaryContext());
  const { append } = rigOn(a);
  const arrays = [b.zeros(u32, 1), b.zeros(u32, 1, { stream: b.stream })];
  a.enablePeerAccess(b);
  for (const array of arrays) append.launch(one, array, 8);
  expect(arrays.map((array) => array.downloadSync()[0])).toEqual([8, 8]);
  expect(b.canReach(a.alloc(u8, 1))).toBe(false);
  append.launch(one, arrays[0], 1);
  a.disablePeerAccess(b);
  expect(codeOf(() => append.launch(one, arrays[0], 1))).toBe('UNREACHABLE_MEMORY');
  expect(() => a.enablePeerAccess(c)).toThrow('Device 0 has no peer access to device 2');
  await Promise.all([a, b, c].map((ctx) => ctx[Symbol.asyncDispose]()));
  expectNothingAlive(driver);
});
