import { type DeviceSlice, u32, u64, u8 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { type Case, defineSuite } from '../case/suite';
import { seeded } from '../fixtures/basics';
import { covering, launcher, sized } from '../fixtures/launcher';
import { largeModule } from '../kernels/generated';
import { GIB, MIB, mix, range } from '../reference/words';

const launch = launcher(largeModule);

const BYTES = 4 * GIB + 64 * MIB;

/** Words on each side of 2 GiB and 4 GiB, at the end, and where the high ones would wrap round to. */
const LANDMARKS = [
  0,
  4,
  64 * MIB - 4,
  2 * GIB - 4,
  2 * GIB,
  4 * GIB - 4,
  4 * GIB,
  4 * GIB + 4,
  BYTES - 4,
].map((offset) => offset / 4);

const atLandmark = (i: number) => `The word at byte 0x${(4 * LANDMARKS[i]).toString(16)}`;

const allocate = ({ context, own }: Rig) => own(context.alloc(u8, BYTES));
const indices = (rig: Rig, list: number[]) => rig.upload(BigInt64Array.from(list, BigInt));

/** Reads words with a kernel. Copies are checked by kernels and kernels by copies, lest both wrap alike. */
async function peek(rig: Rig, memory: DeviceSlice, places: number[]): Promise<Uint32Array> {
  const out = rig.zeros(u32, places.length);
  launch(rig, 'peek', covering(out.length), out, memory, await indices(rig, places), out.length);
  return out.download();
}

async function uploadLandmarks(rig: Rig, memory: DeviceSlice<'u32'>): Promise<Uint32Array> {
  const values = rig.random.bits(u32, LANDMARKS.length);
  for (const [i, at] of LANDMARKS.entries())
    await memory.slice(at, at + 1).upload(values.subarray(i, i + 1));
  return values;
}

const cases: Case[] = [
  {
    id: 'kernel-stores',
    name: "A kernel's stores on each side of 2 GiB and 4 GiB land where copies find them",
    async run(rig) {
      const memory = allocate(rig).as(u32);
      await uploadLandmarks(rig, memory);
      const [values, data] = await seeded(rig, LANDMARKS.length);
      launch(
        rig,
        'poke',
        covering(data.length),
        memory,
        await indices(rig, LANDMARKS),
        data,
        data.length,
      );
      const found = await Promise.all(LANDMARKS.map((at) => memory.slice(at, at + 1).download()));
      checkEqual(
        found.map(([word]) => word),
        values,
        atLandmark,
      );
    },
  },
  {
    id: 'uploads',
    name: 'Uploads on each side of 2 GiB and 4 GiB land where a kernel finds them, from either end',
    async run(rig) {
      const memory = allocate(rig).as(u32);
      const values = await uploadLandmarks(rig, memory);
      checkEqual(await peek(rig, memory, LANDMARKS), values, atLandmark);
      const last = memory.length - 1;
      const backwards = LANDMARKS.map((at) => at - last);
      checkEqual(await peek(rig, memory.slice(last), backwards), values, atLandmark);
    },
  },
  {
    id: 'scaled-index',
    name: 'Atomics at a 32-bit index reach an offset that needs more than 32 bits',
    async run(rig) {
      const memory = allocate(rig).as(u64);
      const places = Uint32Array.of(1, 2 ** 28 + 1, 2 ** 29 + 1, memory.length - 1);
      const cells = Array.from(places, (at) => memory.slice(at, at + 1));
      for (const cell of cells) cell.fill(2 ** 32 - 1);
      launch(rig, 'addAtScaledIndex', covering(4), memory, await rig.upload(places), 4);
      const found = await Promise.all(cells.map((cell) => cell.download()));
      checkEqual(
        found.map(([sum]) => sum),
        range(4).map((i) => BigInt(2 ** 32 + i)),
      );
    },
  },
  {
    id: 'fill-and-copy',
    name: 'A fill and a device copy beyond 4 GiB leave the start of the allocation alone',
    async run(rig) {
      const memory = allocate(rig).as(u32);
      const [length, boundary] = [1024, GIB];
      const [low, source] = [await seeded(rig, 2 * length), await seeded(rig, 2 * length)];
      memory.slice(0, 2 * length).copyFrom(low[1]);
      memory.slice(boundary - length, boundary + length).copyFrom(source[1]);
      memory.slice(boundary + length, boundary + 2 * length).fill(0xa5c3f00f);
      const high = range(3 * length).map((i) => boundary - length + i);
      const expected = [...source[0], ...range(length).fill(0xa5c3f00f)];
      checkEqual(await peek(rig, memory, high), expected, 'Around 4 GiB');
      checkEqual(await peek(rig, memory, range(2 * length)), low[0], 'At the start');
    },
  },
  {
    id: 'sweep',
    name: 'A loop with a 64-bit index covers the allocation: every byte, on hardware',
    async run(rig) {
      const memory = allocate(rig);
      const stride = sized(rig, MIB, 1);
      const shape = { grid: sized(rig, 2, 8 * rig.device.sms), block: 256 };
      const count = rig.zeros(u64, 1);
      launch(rig, 'stampBytes', shape, memory, BigInt(BYTES), BigInt(stride));
      launch(rig, 'countStamps', shape, count, memory, BigInt(BYTES), BigInt(stride));
      checkEqual(await count.download(), [BigInt(BYTES / stride)], 'Bytes that were right');
      for (const at of [0, 2 * GIB, 4 * GIB, BYTES - stride]) {
        const stamp = (mix(at >>> 0) + Math.floor(at / 2 ** 32)) & 0xff;
        checkEqual(await memory.slice(at, at + 1).download(), [stamp], `Byte ${at}`);
      }
    },
  },
  {
    id: 'long-copy',
    name: 'One fill and one copy reach their last byte: more than 4 GiB away, on hardware',
    needs: [needs.freeMemory(2 * BYTES + GIB)],
    async run(rig) {
      // The simulator would need real memory for all that is written.
      const start = sized(rig, 4 * GIB - MIB, 0) / 4;
      const end = sized(rig, 4 * GIB + MIB, BYTES) / 4;
      const [from, to] = [allocate(rig).as(u32), allocate(rig).as(u32)];
      const expected = await uploadLandmarks(rig, to);
      const [value] = rig.random.bits(u32, 1);
      from.slice(start, end).fill(value);
      to.slice(start, end).copyFrom(from.slice(start, end));
      for (const [i, at] of LANDMARKS.entries()) if (at >= start && at < end) expected[i] = value;
      checkEqual(await peek(rig, to, LANDMARKS), expected, atLandmark);
    },
  },
];

export const largeMemory = defineSuite(
  'large-memory',
  cases.map((each) => ({ needs: [needs.freeMemory(BYTES + GIB)], ...each })),
);
