import { type Stream, u32 } from '@warpline/cuda-core';
import { performance } from 'node:perf_hooks';
import { check, checkEqual } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { defineSuite, onPairsAndContexts } from '../case/suite';
import { combine, launchBasic, seeded, step } from '../fixtures/basics';
import { Gate } from '../fixtures/gate';
import { combined, range, stepped } from '../reference/words';

const LENGTH = 1024;

const streamsOf = ({ context, own }: Rig, count: number): Stream[] =>
  range(count).map(() => own(context.createStream()));

/** Zeroed arrays that are ready for any stream, so that no wait but the one under test orders them. */
async function readyArrays(rig: Rig, count: number) {
  const arrays = range(count).map(() => rig.zeros(u32, LENGTH));
  await rig.context.synchronize();
  return arrays;
}

export const streamOrdering = defineSuite('stream-ordering', [
  {
    id: 'one-stream',
    name: 'Two hundred launches on one stream run in the order given',
    async run(rig) {
      const [input, data] = await seeded(rig, 256);
      for (const salt of range(200)) step(rig, data, data, salt);
      checkEqual(await data.download(), stepped(input, ...range(200)));
    },
  },
  {
    id: 'mixed-work',
    name: 'Uploads, fills, copies, launches and downloads keep their order though none is awaited',
    async run(rig) {
      const input = rig.random.bits(u32, LENGTH);
      const [a, b] = await readyArrays(rig, 2);
      const uploaded = a.upload(input);
      step(rig, a, a, 1);
      b.copyFrom(a);
      const early = a.download();
      a.fill(9);
      combine(rig, b, b, a, rig.context.stream);
      const [, first, second] = await Promise.all([uploaded, early, b.download()]);
      checkEqual(first, stepped(input, 1), 'The download before the fill');
      checkEqual(second, combined(first, input.fill(9)), 'The last download');
    },
  },
  {
    id: 'event-wait',
    name: 'A stream that waits for an event stays behind the work before that event',
    async run(rig) {
      const [input, data] = await seeded(rig, LENGTH);
      const [producer, consumer] = streamsOf(rig, 2);
      using event = rig.context.createEvent();
      const gate = new Gate(rig, producer);
      step(rig, data, data, 1, producer);
      event.record({ stream: producer });
      consumer.wait(event);
      step(rig, data, data, 2, consumer);
      await gate.holding();
      check(!event.done, 'The event was done before the work ahead of it');
      check(!consumer.done, 'The waiting stream finished before the event');
      await gate.open();
      checkEqual(await data.download(), stepped(input, 1, 2));
    },
  },
  {
    id: 'event-recorded-again',
    name: 'A wait is for the event as it was recorded then, not as it is recorded later',
    async run(rig) {
      const [input, data] = await seeded(rig, LENGTH);
      const [held, idle, consumer] = streamsOf(rig, 3);
      using event = rig.context.createEvent();
      const gate = new Gate(rig, held);
      step(rig, data, data, 1, held);
      event.record({ stream: held });
      consumer.wait(event);
      event.record({ stream: idle });
      step(rig, data, data, 2, consumer);
      await gate.open();
      checkEqual(await data.download(), stepped(input, 1, 2));
    },
  },
  {
    id: 'fork-and-join',
    name: 'Work forks from one stream to two, and a fourth waits for both',
    async run(rig) {
      const [input, root] = await seeded(rig, LENGTH);
      const [left, right, joined] = await readyArrays(rig, 3);
      const [trunk, a, b, sink] = streamsOf(rig, 4);
      const gate = new Gate(rig, trunk);
      step(rig, root, root, 1, trunk);
      for (const branch of [a, b]) branch.wait(trunk);
      step(rig, left, root, 2, a);
      step(rig, right, root, 3, b);
      for (const branch of [a, b]) sink.wait(branch);
      combine(rig, joined, left, right, sink);
      await gate.open();
      checkEqual(await joined.download(), combined(stepped(input, 1, 2), stepped(input, 1, 3)));
    },
  },
  {
    id: 'relay',
    name: 'One array passes through sixty random hand-overs among six streams',
    async run(rig) {
      const [input, data] = await seeded(rig, LENGTH);
      const streams = streamsOf(rig, 6);
      let holder = streams[0];
      const gate = new Gate(rig, holder);
      for (const [salt, next] of rig.random.integers(60, streams.length).entries()) {
        streams[next].wait(holder.fence());
        holder = streams[next];
        step(rig, data, data, salt, holder);
      }
      await gate.open();
      checkEqual(await data.download(), stepped(input, ...range(60)));
    },
  },
  {
    id: 'independent-streams',
    name: 'A kernel and a download on one stream finish while another stream is held',
    needs: [needs.attribute('CONCURRENT_KERNELS')],
    async run(rig) {
      const [input, data] = await seeded(rig, LENGTH);
      const [held, stream] = streamsOf(rig, 2);
      const gate = new Gate(rig, held);
      await gate.holding();
      step(rig, data, data, 1, stream);
      checkEqual(await data.download({ stream }), stepped(input, 1));
      check(!held.done, 'The work finished only once the other stream had given up');
      await gate.open();
    },
  },
  {
    id: 'priorities',
    name: 'Streams keep their priorities, and the most urgent still waits for the least',
    needs: [needs.attribute('STREAM_PRIORITIES_SUPPORTED')],
    async run(rig) {
      const { context, own } = rig;
      const { lowest, highest } = context.streamPriorities;
      const [low, high] = [lowest, highest].map((priority) =>
        own(context.createStream({ priority })),
      );
      checkEqual([low.priority, high.priority], [lowest, highest], 'The priorities');
      const [input, data] = await seeded(rig, LENGTH);
      const gate = new Gate(rig, low);
      step(rig, data, data, 1, low);
      high.wait(low);
      step(rig, data, data, 2, high);
      await gate.open();
      checkEqual(await data.download(), stepped(input, 1, 2));
    },
  },
  {
    id: 'event-timing',
    name: "The time between two events covers the kernel between them, and no more than the host's",
    async run(rig) {
      using start = rig.context.createEvent();
      using end = rig.context.createEvent();
      launchBasic.load(rig);
      const before = performance.now();
      start.record();
      const gate = new Gate(rig, rig.context.stream);
      end.record();
      await gate.open();
      const measured = await end.millisecondsSince(start);
      const most = performance.now() - before;
      // The gate holds for 2 ms at least. The margins allow for coarse clocks.
      check(
        measured > 1 && measured < 1.1 * most + 1,
        `The events gave ${measured} ms, the host ${most}`,
      );
    },
  },
  {
    id: 'ordered-allocation',
    name: 'Memory that is allocated and freed in stream order is not reused while it is in use',
    needs: [needs.attribute('MEMORY_POOLS_SUPPORTED')],
    async run(rig) {
      const [input, data] = await seeded(rig, LENGTH);
      const results = await readyArrays(rig, 12);
      const streams = streamsOf(rig, 3);
      for (const [salt, result] of results.entries()) {
        const stream = streams[salt % streams.length];
        using temporary = rig.context.alloc(u32, LENGTH, { stream });
        step(rig, temporary, data, salt, stream);
        step(rig, result, temporary, 0, stream);
      }
      for (const [salt, result] of results.entries()) {
        checkEqual(await result.download(), stepped(input, salt, 0), `Round ${salt}`);
      }
    },
  },
  ...onPairsAndContexts({
    id: 'across-contexts',
    name: "A stream waits for another context's stream, and then sees what that wrote to pinned memory",
    async run(rig) {
      const { context, peer } = rig;
      const input = rig.random.bits(u32, LENGTH);
      const data = rig.own(context.allocPinned(u32, LENGTH));
      data.view.set(input);
      launchBasic.load(rig, peer);
      const gate = new Gate(rig, context.stream);
      step(rig, data, data, 1);
      peer.stream.wait(context.stream);
      step(rig, data, data, 2, peer.stream);
      await gate.open();
      await peer.synchronize();
      checkEqual(data.view, stepped(input, 1, 2));
    },
  }),
]);
