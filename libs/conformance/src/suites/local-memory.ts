import { ptr, u32, u8 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { seeded } from '../fixtures/basics';
import { launcher, sized } from '../fixtures/launcher';
import { localModule } from '../kernels/generated';
import { mix, range, words } from '../reference/words';

const launch = launcher(localModule);

async function checkWalk(
  rig: Rig,
  kernel: 'walkSmall' | 'walkLarge',
  length: number,
  grid: number,
) {
  const [input, data] = await seeded(rig, grid * 64);
  launch(rig, kernel, { grid, block: 64 }, data);
  const walk = (start: number) => {
    const array = words(length, (i) => mix(start + i));
    return range(64).reduce((x) => mix(x + array[x % length]++), start);
  };
  checkEqual(await data.download(), input.map(walk));
}

function descend(x: number, depth: number): number {
  return depth === 0 ? x : mix(descend(mix(x) + depth, depth - 1)) ^ mix(x);
}

function manyLiveValues(start: number, rounds: number): number {
  const v = words(48, (i) => start + i);
  for (let i = 0; i < 48 * rounds; i++) v[i % 48] = (v[i % 48] * 5) ^ (v[(i + 7) % 48] >>> 3);
  return v.reduce((sum, value) => (sum * 31 + value) >>> 0, 0);
}

export const localMemory = defineSuite('local-memory', [
  {
    id: 'private-to-thread',
    name: 'Each thread has a local array of its own, which it indexes by data',
    run: (rig) => checkWalk(rig, 'walkSmall', 32, sized(rig, 4, 2 * rig.device.sms)),
  },
  {
    id: 'large-frame',
    name: 'A frame of 4 KiB, beyond the default stack, holds every word',
    run: (rig) => checkWalk(rig, 'walkLarge', 1024, sized(rig, 2, 32)),
  },
  {
    id: 'byte-array',
    name: 'Each thread sorts bytes in a local array',
    async run(rig) {
      const input = rig.random.bits(u8, 24 * 200);
      const data = await rig.upload(input);
      launch(rig, 'sortBytes', { grid: 2, block: 100 }, data);
      for (const thread of range(200)) input.subarray(24 * thread, 24 * thread + 24).sort();
      checkEqual(await data.download(), input);
    },
  },
  {
    id: 'recursion',
    name: 'Lanes of a warp recurse to different depths, and each frame survives the calls below it',
    async run(rig) {
      await rig.context.setLimit('stackBytes', 4096);
      const [input, data] = await seeded(rig, 2 * 96);
      launch(rig, 'recurse', { grid: 2, block: 96 }, data);
      checkEqual(
        await data.download(),
        input.map((word, i) => descend(word, (i % 96) % 20)),
      );
    },
  },
  {
    id: 'generic-pointers',
    name: 'One function is given local, shared and global addresses by lanes of one warp',
    async run(rig) {
      const [input, data] = await seeded(rig, 2 * 96);
      launch(rig, 'genericPointers', { grid: 2, block: 96 }, data);
      const expected = input.map((word, thread) => {
        const [global, local, shared] = range(3).map((i) =>
          thread % 3 === i ? mix(word + i) : word + i,
        );
        return global ^ (3 * local + 5 * shared);
      });
      checkEqual(await data.download(), expected);
    },
  },
  {
    id: 'register-spills',
    name: 'A kernel with more live values than its register cap computes the same',
    async run(rig) {
      const [input, data] = await seeded(rig, 256);
      using module = rig.context.loadModule(localModule.ptx, { maxRegisters: 32 });
      module.kernel('manyLiveValues', [ptr(u32), u32]).launch({ grid: 2, block: 128 }, data, 10);
      checkEqual(
        await data.download(),
        input.map((word) => manyLiveValues(word, 10)),
      );
    },
  },
]);
