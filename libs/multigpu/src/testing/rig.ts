import { type Context, i32, openCuda, ptr, type Stream, u32 } from '@warpline/cuda-core';
import { type Group, openGroup } from '..';
import { plainModule } from './kernels/generated';
import { type Layout, leaks, onGpu, simulated } from './machines';

export const oneThread = { grid: 1, block: 1 };

const MOST_HOLDS = 16;

// Making a real context takes about 0.3 s, so each test file keeps the primary one open throughout.
if (onGpu) {
  let primary: Context | undefined;
  beforeAll(() => {
    primary = openCuda().device(0).primaryContext();
  });
  afterAll(() => primary?.[Symbol.asyncDispose]());
}

/** Resident kernels that hold streams. All is made beforehand, as making it could wait for one. */
export function latchesOf(group: Group) {
  const kernels = group.loadModule(plainModule.ptx).kernel('hold', [ptr(i32)]);
  const memory = group.allocPinned(i32, 2 * MOST_HOLDS);
  const flags = memory.view.fill(0);
  const bypasses = group.contexts.map((context) => ({
    stream: context.createStream(),
    word: context.alloc(u32, 1),
  }));
  let held = 0;
  return {
    hold(stream: Stream) {
      const kernel = kernels[group.contexts.indexOf(stream.context)];
      kernel.launch({ ...oneThread, stream }, memory.slice(2 * held, 2 * ++held));
    },
    /** Gives whatever is wrongly free to run the time to do so. */
    async letOthersRun() {
      for (let round = 0; round < 3; round++) {
        for (const { word, stream } of bypasses) word.fill(round, { stream });
        await Promise.all(bypasses.map(({ stream }) => stream.synchronize()));
        await new Promise((resolve) => setImmediate(resolve));
      }
    },
    /** Lets every kernel go, and fails if one had given up waiting. */
    async release() {
      for (let i = 0; i < held; i++) flags[2 * i] = 1;
      await group.synchronize();
      const gaveUp = flags.filter((flag, at) => at % 2 === 1 && flag !== 0).length;
      flags.fill(0);
      held = 0;
      expect(gaveUp).toBe(0);
    },
  };
}

/** One group for the tests of a `describe`. On the simulator, a leak at the end is a failure. */
export function useGroup({ machine, options }: Layout) {
  const made: Disposable[] = [];
  const rig = {
    /** Makes something in every member, to be disposed after the test. */
    async inEach<T extends Disposable>(make: (context: Context, member: number) => T | Promise<T>) {
      const resources = await rig.group.run(make);
      made.push(...resources);
      return resources;
    },
    group: undefined as unknown as Group,
    latches: undefined as unknown as ReturnType<typeof latchesOf>,
  };
  let simulator: ReturnType<typeof simulated> | undefined;
  beforeAll(async () => {
    simulator = onGpu && !machine ? undefined : simulated(machine);
    rig.group = await openGroup(simulator?.cuda ?? openCuda(), options);
    rig.latches = latchesOf(rig.group);
  });
  afterEach(async () => {
    for (const resource of made.splice(0)) resource[Symbol.dispose]();
    await rig.latches.release();
  });
  afterAll(async () => {
    await rig.group[Symbol.asyncDispose]();
    if (simulator) expect(leaks(simulator.driver)).toEqual([]);
  });
  return rig;
}

/** Values that differ from place to place and from seed to seed. */
export function pattern(length: number, seed: number) {
  const values = new Uint32Array(length);
  const { imul } = Math;
  for (let i = 0; i < length; i++) values[i] = imul(i + 1, 0x9e3779b1) ^ imul(seed + 1, 0x85ebca6b);
  return values;
}

/** Quicker than `toEqual` on megabytes. */
export function sameValues(a: Uint32Array, b: Uint32Array) {
  const [x, y] = [a, b].map((array) =>
    Buffer.from(array.buffer, array.byteOffset, array.byteLength),
  );
  return x.equals(y);
}

/** What a call throws or rejects with. */
export async function failureOf(work: () => unknown) {
  try {
    await work();
  } catch (error) {
    return error;
  }
  throw new Error('It did not fail');
}
