import { type DeviceSlice, type ScalarType, u16, u32, u64, u8 } from '@warpline/cuda-core';
import { mkdtemp, open, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { checkEqual } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { seeded, step } from '../fixtures/basics';
import { bulkWords, RAGGED_SPANS, timeTransfer } from '../fixtures/timed-copy';
import { MIB, stepped } from '../reference/words';

type Words = DeviceSlice<'u32'>;

function pinned({ context, own }: Rig, content: Uint32Array) {
  const memory = own(context.allocPinned(u32, content.length));
  memory.view.set(content);
  return memory;
}

function timeCopy(rig: Rig, to: Words, from: Words): Promise<void> {
  return timeTransfer(rig, to.bytes, () => {
    to.copyFrom(from);
    return rig.context.synchronize();
  });
}

/** Has a kernel read what arrived, so that an error on the way back cannot undo one on the way there. */
async function checkArrived(rig: Rig, data: Words, input: Uint32Array): Promise<void> {
  step(rig, data, data, 0);
  checkEqual(await data.download(), stepped(input, 0), "A kernel's view of the copy");
}

export const transfers = defineSuite('transfers', [
  {
    id: 'pinned-to-device',
    name: 'Pinned memory is copied to the device',
    async run(rig) {
      const input = rig.random.bits(u32, bulkWords(rig));
      const data = rig.zeros(u32, input.length);
      await timeCopy(rig, data, pinned(rig, input));
      await checkArrived(rig, data, input);
    },
  },
  {
    id: 'device-to-pinned',
    name: "A kernel's results are copied to pinned memory",
    async run(rig) {
      const [input, data] = await seeded(rig, bulkWords(rig));
      const host = pinned(rig, input);
      step(rig, data, data, 1);
      await timeCopy(rig, host, data);
      checkEqual(host.view, stepped(input, 1));
    },
  },
  {
    id: 'within-device',
    name: 'Memory is copied within the device',
    async run(rig) {
      const [input, from] = await seeded(rig, bulkWords(rig));
      const to = rig.zeros(u32, input.length);
      await timeCopy(rig, to, from);
      checkEqual(await to.download(), input);
    },
  },
  {
    id: 'pageable',
    name: 'An ordinary array that needs several staging buffers goes there and back',
    async run(rig) {
      const input = rig.random.bits(u8, Math.max(4 * bulkWords(rig), 17 * MIB) + 3);
      const [data, into] = [rig.zeros(u8, input.length), new Uint8Array(input.length)];
      await timeTransfer(rig, 2 * input.length, () =>
        Promise.all([data.upload(input), data.download({ into })]),
      );
      checkEqual(into, input);
    },
  },
  {
    id: 'registered',
    name: 'An ordinary array that has been registered is copied to the device',
    needs: [needs.attribute('HOST_REGISTER_SUPPORTED')],
    async run(rig) {
      const input = rig.random.bits(u32, bulkWords(rig));
      const data = rig.zeros(u32, input.length);
      await timeCopy(rig, data, rig.own(rig.context.register(input)));
      await checkArrived(rig, data, input);
    },
  },
  {
    id: 'both-directions',
    name: 'Copies to and from the device at the same time do not mix',
    async run(rig) {
      const [outgoing, source] = await seeded(rig, bulkWords(rig));
      const incoming = rig.random.bits(u32, outgoing.length);
      const [sent, received] = [pinned(rig, incoming), pinned(rig, incoming)];
      const target = rig.zeros(u32, incoming.length);
      const stream = rig.own(rig.context.createStream());
      await timeTransfer(rig, 2 * target.bytes, () => {
        target.copyFrom(sent);
        received.copyFrom(source, { stream });
        return rig.context.synchronize();
      });
      checkEqual(received.view, outgoing, 'What came from the device');
      checkEqual(await target.download(), incoming, 'What went to the device');
    },
  },
  {
    id: 'zero-copy',
    name: 'A kernel reads and writes pinned host memory in place',
    async run(rig) {
      const input = rig.random.bits(u32, bulkWords(rig));
      const [from, to] = [pinned(rig, input), pinned(rig, input)];
      await timeTransfer(rig, 2 * to.bytes, () => {
        step(rig, to, from, 2);
        return rig.context.synchronize();
      });
      checkEqual(to.view, stepped(input, 2));
    },
  },
  {
    id: 'from-file',
    name: 'A range of a file at an odd offset is read into device memory',
    async run(rig) {
      const content = rig.random.bits(u8, 4 * bulkWords(rig) + 7);
      const folder = await mkdtemp(join(tmpdir(), 'warpline-'));
      const path = join(folder, 'content');
      // Removed once it is open, so that a process that is killed leaves no file.
      await using file = await writeFile(path, content)
        .then(() => open(path))
        .finally(() => rm(folder, { recursive: true }));
      const into = rig.zeros(u8, content.length - 7);
      await timeTransfer(rig, into.bytes, () =>
        rig.context.readFile([{ fd: file.fd, fileOffset: 7, into }]),
      );
      checkEqual(await into.download(), content.subarray(7));
    },
  },
  {
    id: 'ragged-copies',
    name: 'Uploads, device copies and downloads of odd lengths at odd offsets move exactly their bytes',
    async run({ random, upload }) {
      for (const [offset, length] of RAGGED_SPANS) {
        const [expected, patch] = [random.bits(u8, 16_384), random.bits(u8, length)];
        const data = await upload(expected);
        const spanAt = (start: number) => data.slice(start, start + length);
        const copyOffset = 8192 + 3 * offset;
        await spanAt(offset).upload(patch);
        spanAt(copyOffset).copyFrom(spanAt(offset));
        for (const start of [offset, copyOffset]) expected.set(patch, start);
        checkEqual(
          await data.download(),
          expected,
          `After copying ${length} bytes to ${offset} and ${copyOffset}`,
        );
        checkEqual(await spanAt(copyOffset).download(), patch, `Downloading ${length} bytes`);
      }
    },
  },
  {
    id: 'ragged-fills',
    name: 'Fills with elements of each size cover exactly their range',
    async run({ random, upload }) {
      const types: ScalarType<'u8' | 'u16' | 'u32' | 'u64'>[] = [u8, u16, u32, u64];
      for (const type of types) {
        for (const [offset, length] of RAGGED_SPANS) {
          const [expected, [value]] = [random.bits(type, 8192), random.bits(type, 1)];
          const data: DeviceSlice = await upload(expected);
          data.slice(offset, offset + length).fill(value);
          expected.fill(value as never, offset, offset + length);
          checkEqual<unknown>(
            await data.download(),
            expected,
            `${length} of ${type.name} at ${offset}`,
          );
        }
      }
    },
  },
  {
    id: 'blocking',
    name: 'Blocking copies are ordered with the kernel between them',
    run(rig) {
      const input = rig.random.bits(u32, 10_001);
      const data = rig.zeros(u32, input.length);
      data.uploadSync(input);
      step(rig, data, data, 3);
      checkEqual(data.downloadSync(), stepped(input, 3));
    },
  },
]);
