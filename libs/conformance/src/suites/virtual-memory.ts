import { u32 } from '@warpline/cuda-core';
import { check, checkEqual, checkThrows } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { type Case, defineSuite } from '../case/suite';
import { launchBasic, step } from '../fixtures/basics';
import { Gate } from '../fixtures/gate';
import { stepped } from '../reference/words';

const WORDS = 1024;

/** Addresses for two pages, and the words in one. */
function twoPages({ context, device, own }: Rig) {
  const page = device.pageBytes / u32.bytes;
  return { page, array: own(context.reserve(u32, 2 * page)) };
}

const cases: Case[] = [
  {
    id: 'grow-in-place',
    name: 'Growing keeps what is there, and a kernel runs across the two mappings',
    async run(rig) {
      const { page, array } = twoPages(rig);
      const words = rig.random.bits(u32, 2 * WORDS);
      const seam = array.slice(page - WORDS, page + WORDS);
      array.grow(page);
      await seam.slice(0, WORDS).upload(words.subarray(0, WORDS));
      array.grow(2 * page);
      await seam.slice(WORDS).upload(words.subarray(WORDS));
      step(rig, seam, seam, 1);
      checkEqual(await seam.download(), stepped(words, 1), 'The words around the seam');
    },
  },
  {
    id: 'remap',
    name: 'Two pages that swap their addresses take their contents with them',
    async run(rig) {
      const { page, array } = twoPages(rig);
      const pages = [0, 1].map(() => rig.own(rig.context.allocPhysical(1)));
      const contents = pages.map(() => rig.random.bits(u32, WORDS));
      const startOf = (place: number) => array.slice(place * page, place * page + WORDS);
      for (const [i, physical] of pages.entries()) {
        await using _mapping = array.map(physical, i * page);
        await startOf(i).upload(contents[i]);
      }
      for (const [i, physical] of pages.entries()) {
        array.map(physical, (1 - i) * page);
        step(rig, startOf(1 - i), startOf(1 - i), 2);
        checkEqual(await startOf(1 - i).download(), stepped(contents[i], 2), `Page ${i}`);
      }
    },
  },
  {
    id: 'busy-device',
    name: 'Memory is made, mapped, unmapped and freed while a kernel runs',
    async run(rig) {
      const { page, array } = twoPages(rig);
      const stream = rig.own(rig.context.createStream());
      const gate = new Gate(rig, stream);
      await gate.holding();
      await array.grow(page)?.[Symbol.asyncDispose]();
      check(!stream.done, 'Mapping or unmapping waited for a running kernel');
      await gate.open();
    },
  },
  {
    id: 'read-only',
    name: 'A kernel reads a read-only mapping, and faults when it writes there',
    faults: true,
    async run(rig) {
      const { page, array } = twoPages(rig);
      const physical = rig.own(rig.context.allocPhysical(1));
      array.map(physical, 0);
      array.map(physical, page, { readOnly: true });
      const words = rig.random.bits(u32, WORDS);
      const [readOnly, out] = [array.slice(page, page + WORDS), rig.zeros(u32, WORDS)];
      await array.slice(0, WORDS).upload(words);
      step(rig, out, readOnly, 3);
      checkEqual(await out.download(), stepped(words, 3), 'What a second mapping shows');
      launchBasic(rig, 'store', { grid: 1, block: 1 }, readOnly, 1);
      await checkThrows(() => rig.context.synchronize(), 'DEVICE_FAULT');
    },
  },
];

const supported = [needs.attribute('VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED')];

export const virtualMemory = defineSuite(
  'virtual-memory',
  cases.map((one) => ({ ...one, needs: supported })),
);
