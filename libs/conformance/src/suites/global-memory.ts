import { i16, i32, i64, i8, type ScalarType, u16, u32, u64, u8 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { seeded } from '../fixtures/basics';
import { covering, launcher } from '../fixtures/launcher';
import { globalModule } from '../kernels/generated';
import { mix, mixTimes, range, reversedInGroups, sum32, words } from '../reference/words';

const launch = launcher(globalModule);

type Narrow = 'i8' | 'i16' | 'i32' | 'u8' | 'u16' | 'u32';

async function checkWidening(rig: Rig, types: readonly ScalarType<Narrow>[]): Promise<void> {
  for (const type of types) {
    const input = rig.random.bits(type, 1001);
    const half = 2 ** (8 * type.bytes - 1);
    input.set([0, -1, half - 1, half]);
    const out = rig.zeros(i64, input.length);
    const data = await rig.upload(input);
    launch(rig, `widen_${type.name}`, covering(input.length), out, data, input.length);
    checkEqual(await out.download(), Array.from(input, BigInt), `Loading ${type.name}`);
  }
}

export const globalMemory = defineSuite('global-memory', [
  {
    id: 'signed-loads',
    name: 'Signed 8-, 16- and 32-bit loads extend their sign',
    run: (rig) => checkWidening(rig, [i8, i16, i32]),
  },
  {
    id: 'unsigned-loads',
    name: 'Unsigned 8-, 16- and 32-bit loads extend with zeros',
    run: (rig) => checkWidening(rig, [u8, u16, u32]),
  },
  {
    id: 'narrow-stores',
    name: 'Different blocks store neighbouring bytes and halves without disturbing each other',
    async run(rig) {
      const [input, data] = await seeded(rig, 61 * 64);
      const [bytes, halves] = [rig.zeros(u8, input.length), rig.zeros(u16, input.length)];
      launch(rig, 'narrowStores', { grid: 61, block: 64 }, bytes, halves, data);
      checkEqual(await bytes.download(), Uint8Array.from(input), 'The bytes');
      checkEqual(
        await halves.download(),
        Uint16Array.from(input, (word) => word >>> 8),
        'The halves',
      );
    },
  },
  {
    id: 'float-bits',
    name: 'Moving floats keeps every bit, of signalling NaNs and subnormals too',
    async run(rig) {
      const length = 512;
      const [singles, doubles] = [rig.random.bits(u32, length), rig.random.bits(u64, length)];
      singles.set([0x7f800001, 0xffc12345, 0x80000000, 1]);
      doubles.set([0x7ff0000000000001n, 0xfff8000012345678n, 1n << 63n, 1n]);
      const [out32, out64] = [rig.zeros(u32, length), rig.zeros(u64, length)];
      const inputs = [await rig.upload(singles), await rig.upload(doubles)];
      launch(rig, 'moveFloats', covering(length), out32, out64, ...inputs, length);
      checkEqual(await out32.download(), singles.toReversed(), 'The bits of f32');
      checkEqual(await out64.download(), doubles.toReversed(), 'The bits of f64');
    },
  },
  {
    id: 'vectors',
    name: 'Vector loads and stores of each width keep their elements in order',
    async run(rig) {
      const count = 301;
      const vectors = [
        [u8, 4],
        [u16, 2],
        [u32, 4],
        [u64, 2],
      ] as const;
      const inputs = vectors.map(([type, size]) =>
        rig.random.bits<typeof type.name>(type, count * size),
      );
      const arrays = await Promise.all(inputs.map((input) => rig.upload(input)));
      launch(rig, 'swizzle', covering(count), ...arrays, count);
      for (const [i, [type, size]] of vectors.entries()) {
        const expected = reversedInGroups(inputs[i], size);
        checkEqual<unknown>(await arrays[i].download(), expected, `${size} × ${type.name}`);
      }
    },
  },
  {
    id: 'cached-loads',
    name: 'No kind of cached load sees stale data from an earlier launch',
    async run(rig) {
      const [input, first] = await seeded(rig, 4096);
      const buffers = [first, rig.zeros(u32, input.length)];
      let expected = input;
      for (const round of range(8)) {
        const [from, to] = round % 2 ? buffers.toReversed() : buffers;
        launch(rig, 'cachedStep', covering(input.length), to, from, input.length);
        expected = expected.toReversed().map((word) => mix(word) + 3 * word);
      }
      checkEqual(await first.download(), expected);
    },
  },
  {
    id: 'pointer-chase',
    name: 'Threads follow 64-bit pointers that are stored in memory',
    async run(rig) {
      const [count, hops] = [512, 40];
      const [next, values] = [rig.random.permutation(count), rig.random.bits(u32, count)];
      const nodes = rig.zeros(u64, 2 * count);
      const fields = range(count).flatMap((i) => [
        nodes.address + 16n * BigInt(next[i]),
        BigInt(values[i]),
      ]);
      await nodes.upload(BigUint64Array.from(fields));
      const out = rig.zeros(u32, count);
      launch(rig, 'chase', covering(count), out, nodes, hops);
      const trailFrom = (start: number) =>
        range(hops).reduce(
          ([trail, node]) => [mix(trail + values[node]), next[node]],
          [0, start],
        )[0];
      checkEqual(await out.download(), words(count, trailFrom));
    },
  },
  {
    id: 'constant-memory',
    name: 'Constant memory serves uniform and scattered reads, and is refreshed between launches',
    async run(rig) {
      const constants = launch.load(rig).global('table', u32);
      const keys = rig.random.integers(1000, constants.length);
      const [out, keysOnDevice] = [rig.zeros(u32, keys.length), await rig.upload(keys)];
      for (const round of range(2)) {
        const table = rig.random.bits(u32, constants.length);
        await constants.upload(table);
        launch(rig, 'lookUp', covering(keys.length), out, keysOnDevice, keys.length);
        checkEqual(
          await out.download(),
          keys.map((key) => table[key] ^ table[keys[0]]),
          `Table ${round}`,
        );
      }
    },
  },
  {
    id: 'module-variables',
    name: 'A device variable starts as declared, lasts between launches, and belongs to its module',
    async run(rig) {
      const initial = Uint32Array.of(2, 3, 5, 7);
      for (let round = 0; round < 3; round++) launch(rig, 'advanceState', { grid: 1, block: 4 });
      const advanced = await launch.load(rig).global('state', u32).download();
      checkEqual(
        advanced,
        initial.map((word) => mixTimes(word, 3)),
        'After three launches',
      );
      const other = rig.load(globalModule.ptx).global('state', u32);
      checkEqual(await other.download(), initial, 'In a second copy of the module');
    },
  },
  {
    id: 'device-heap',
    name: 'Blocks from malloc in one kernel do not overlap, and last until another frees them',
    async run(rig) {
      const shape = { grid: 2, block: 48 };
      const [blocks, out] = [rig.zeros(u64, 96), rig.zeros(u32, 96)];
      launch(rig, 'heapFill', shape, blocks);
      launch(rig, 'heapSum', shape, out, blocks);
      const sumOf = (n: number) => sum32(words(n, (i) => mix(n * 1000 + i)));
      checkEqual(
        await out.download(),
        words(96, (thread) => sumOf(thread + 1)),
      );
    },
  },
]);
