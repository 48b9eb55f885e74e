import { u32 } from '@warpline/cuda-core';
import { check, checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { combine, launchBasic, seeded, step } from '../fixtures/basics';
import { Gate } from '../fixtures/gate';
import { combined, range, stepped } from '../reference/words';

const LENGTH = 256;

/** Seeded data, and a graph that steps it with each salt. `steps` is the work for an update. */
async function chainOf(rig: Rig, salts: number[]) {
  const [input, data] = await seeded(rig, LENGTH);
  const steps = (each: number[]) => () => each.forEach((salt) => step(rig, data, data, salt));
  return { input, data, steps, graph: capture(rig, steps(salts)) };
}

function capture(rig: Rig, work: () => void) {
  launchBasic.load(rig);
  return rig.own(rig.context.stream.capture(work));
}

export const graphs = defineSuite('graphs', [
  {
    id: 'replay',
    name: 'Capturing runs nothing, and each replay runs the work once',
    async run(rig) {
      const { input, data, graph } = await chainOf(rig, [7]);
      checkEqual(await data.download(), input, 'After the capture');
      for (let round = 0; round < 25; round++) graph.replay();
      checkEqual(await data.download(), stepped(input, ...range(25).fill(7)), 'After 25 replays');
    },
  },
  {
    id: 'long-chain',
    name: 'Five hundred captured launches keep their order and their own arguments',
    async run(rig) {
      const { input, data, graph } = await chainOf(rig, range(500));
      graph.replay();
      checkEqual(await data.download(), stepped(input, ...range(500)));
    },
  },
  {
    id: 'copies-and-fills',
    name: 'A graph of copies, a fill and a kernel reads what the host has written before each replay',
    async run(rig) {
      const host = rig.own(rig.context.allocPinned(u32, LENGTH));
      const [data, constant] = [rig.zeros(u32, LENGTH), rig.zeros(u32, LENGTH)];
      const graph = capture(rig, () => {
        data.copyFrom(host);
        constant.fill(0x01020304);
        combine(rig, constant, data, constant, rig.context.stream);
        host.copyFrom(constant);
      });
      for (const round of range(3)) {
        const input = rig.random.bits(u32, LENGTH);
        host.view.set(input);
        graph.replay();
        await rig.context.synchronize();
        checkEqual(
          host.view,
          combined(
            input,
            input.map(() => 0x01020304),
          ),
          `Replay ${round}`,
        );
      }
    },
  },
  {
    id: 'fork-and-join',
    name: 'Branches that were captured on two streams both end before the node that joins them',
    async run(rig) {
      const { stream } = rig.context;
      const [input, data] = await seeded(rig, LENGTH);
      const other = rig.zeros(u32, LENGTH);
      const side = rig.own(rig.context.createStream());
      await rig.context.synchronize();
      const graph = capture(rig, () => {
        step(rig, other, data, 1);
        side.wait(stream);
        for (const salt of range(20)) step(rig, other, other, salt, side);
        step(rig, data, data, 2);
        stream.wait(side);
        combine(rig, data, data, other, stream);
      });
      graph.replay();
      checkEqual(
        await data.download(),
        combined(stepped(input, 2), stepped(input, 1, ...range(20))),
      );
    },
  },
  {
    id: 'update-arguments',
    name: 'An update changes the arguments in place, for later replays only',
    async run(rig) {
      const { input, data, steps, graph } = await chainOf(rig, [1, 2]);
      graph.replay();
      check(graph.update(steps([3, 4])), 'The driver could not update the arguments in place');
      graph.replay();
      checkEqual(await data.download(), stepped(input, 1, 2, 3, 4));
    },
  },
  {
    id: 'update-structure',
    name: 'An update that adds nodes is noticed, and the graph is built anew',
    async run(rig) {
      const { input, data, steps, graph } = await chainOf(rig, [1]);
      check(!graph.update(steps([2, 3, 4])), 'The driver claimed to fit three nodes into one');
      graph.replay();
      checkEqual(await data.download(), stepped(input, 2, 3, 4));
    },
  },
  {
    id: 'stream-order',
    name: 'A replay on another stream takes its place between the launches around it',
    async run(rig) {
      const { input, data, graph } = await chainOf(rig, [2, 3]);
      const stream = rig.own(rig.context.createStream());
      // A graph's first replay uploads it, for which the driver might wait.
      graph.replay({ stream });
      await stream.synchronize();
      const gate = new Gate(rig, stream);
      step(rig, data, data, 1, stream);
      graph.replay({ stream });
      step(rig, data, data, 4, stream);
      await gate.open();
      checkEqual(await data.download(), stepped(input, 2, 3, 1, 2, 3, 4));
    },
  },
  {
    id: 'keeps-memory',
    name: 'A graph keeps the memory that it reads after that is disposed',
    async run(rig) {
      const input = rig.random.bits(u32, LENGTH);
      const [source, out] = [await rig.upload(input), rig.zeros(u32, LENGTH)];
      const graph = capture(rig, () => step(rig, out, source, 5));
      source.dispose();
      // If the memory had been freed, this would be likely to overwrite it.
      await seeded(rig, LENGTH);
      graph.replay();
      checkEqual(await out.download(), stepped(input, 5));
    },
  },
]);
