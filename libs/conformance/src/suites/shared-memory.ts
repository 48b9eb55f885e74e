import { u32, u64, u8 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { seeded } from '../fixtures/basics';
import { launcher, sized } from '../fixtures/launcher';
import { sharedModule } from '../kernels/generated';
import { mix, mixTimes, reversedInGroups, words } from '../reference/words';

const launch = launcher(sharedModule);

async function checkDynamic(rig: Rig, sharedBytes: number, grid: number): Promise<void> {
  const length = sharedBytes / 4;
  const [input, data] = await seeded(rig, grid * length);
  launch(rig, 'reverseDynamic', { grid, block: 128, sharedBytes }, data, length);
  checkEqual(await data.download(), reversedInGroups(input, length), `With ${sharedBytes} bytes`);
}

export const sharedMemory = defineSuite('shared-memory', [
  {
    id: 'static',
    name: 'Threads of a block exchange values through a static array',
    async run(rig) {
      const [input, data] = await seeded(rig, 9 * 256);
      launch(rig, 'reverseStatic', { grid: 9, block: 256 }, data);
      checkEqual(await data.download(), reversedInGroups(input, 256));
    },
  },
  {
    id: 'dynamic',
    name: 'Dynamic shared memory holds every word, from one up to each side of 48 KiB',
    async run(rig) {
      for (const bytes of [4, 1028, 49_152, 49_156]) await checkDynamic(rig, bytes, 2);
    },
  },
  {
    id: 'largest',
    name: 'The most shared memory that a block can opt in to holds every word: on each SM, on hardware',
    run: (rig) =>
      checkDynamic(rig, rig.device.limits.sharedBytesPerBlock, sized(rig, 1, rig.device.sms)),
  },
  {
    id: 'static-beside-dynamic',
    name: 'Dynamic shared memory is aligned and apart from a static array of odd size',
    async run(rig) {
      const [[a, first], [b, second]] = [await seeded(rig, 131), await seeded(rig, 131)];
      const out = rig.zeros(u32, 131);
      launch(
        rig,
        'staticBesideDynamic',
        { grid: 1, block: 131, sharedBytes: 4 * 131 },
        out,
        first,
        second,
      );
      checkEqual(
        await out.download(),
        words(131, (t) => (a[130 - t] & 0xff) + b[130 - t]),
      );
    },
  },
  {
    id: 'transpose',
    name: 'A matrix with ragged edges is transposed through padded tiles',
    async run(rig) {
      const [width, height] = [75, 41];
      const [input, data] = await seeded(rig, width * height);
      const out = rig.zeros(u32, input.length);
      launch(rig, 'transpose', { grid: [5, 3], block: [16, 16] }, out, data, width, height);
      const expected = words(
        input.length,
        (i) => input[(i % height) * width + Math.floor(i / height)],
      );
      checkEqual(await out.download(), expected);
    },
  },
  {
    id: 'bank-conflicts',
    name: 'Accesses that conflict on a bank, and broadcasts, give the right words',
    async run(rig) {
      const [input, data] = await seeded(rig, 128);
      for (const stride of [1, 2, 8, 32, 33]) {
        const out = rig.zeros(u32, 128);
        launch(rig, 'banks', { grid: 1, block: 128, sharedBytes: 512 * stride }, out, data, stride);
        checkEqual(
          await out.download(),
          words(128, (t) => mix(input[t ^ 33]) + input[0]),
          `Stride ${stride}`,
        );
      }
    },
  },
  {
    id: 'mixed-widths',
    name: 'Bytes stored by eight threads are loaded as one 64-bit word',
    async run(rig) {
      const input = rig.random.bits(u8, 256);
      const out = rig.zeros(u64, 32);
      launch(rig, 'bytesToLongs', { grid: 1, block: 256 }, out, await rig.upload(input));
      checkEqual(await out.download(), new BigUint64Array(input.buffer));
    },
  },
  {
    id: 'private-to-block',
    name: "Blocks that run at the same time do not see each other's shared memory",
    async run(rig) {
      const [grid, rounds] = [sized(rig, 8, 16 * rig.device.sms), 50];
      const [input, data] = await seeded(rig, grid * 64);
      launch(rig, 'keepPrivate', { grid, block: 64, sharedBytes: 256 }, data, rounds);
      checkEqual(
        await data.download(),
        input.map((word) => mixTimes(word, rounds)),
      );
    },
  },
]);
