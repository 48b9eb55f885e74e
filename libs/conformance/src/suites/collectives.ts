import { type DeviceSlice, f32, u32, u8 } from '@warpline/cuda-core';
import { type Communicator, grouped, openCommunicators } from '@warpline/multigpu/nccl';
import { checkEqual } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { type Case, defineSuite } from '../case/suite';

/** NCCL changes protocol with the size, and handles a ragged end apart. */
const lengthsOn = ({ cuda }: Rig) => [1, 1001, cuda.backend === 'sim' ? 10_007 : 2 ** 22 + 3];

/** Every device as a rank, with the means to give each its own data and check each one's result. */
class Ranks {
  constructor(
    private readonly rig: Rig,
    readonly comms: readonly Communicator[],
  ) {}

  /** Seeded words for each rank, on the host and on its device. */
  async words(length: number): Promise<[Uint32Array[], DeviceSlice<'u32'>[]]> {
    const inputs = this.comms.map(() => this.rig.random.bits(u32, length));
    const uploads = this.comms.map(({ context, rank }) => this.rig.upload(inputs[rank], context));
    return [inputs, await Promise.all(uploads)];
  }

  zeros(length: number): DeviceSlice<'u32'>[] {
    return this.comms.map(({ context }) => this.rig.zeros(u32, length, context));
  }

  each(call: (comm: Communicator, rank: number) => void): void {
    grouped(() => this.comms.forEach(call));
  }

  async check(what: string, memory: DeviceSlice<'u32'>[], expected: (rank: number) => Uint32Array) {
    for (const { rank, context } of this.comms) {
      const where = `${what} of ${memory[rank].length} words, on device ${context.device.ordinal}`;
      checkEqual(await memory[rank].download(), expected(rank), where);
    }
  }
}

function onRanks(
  id: string,
  name: string,
  run: (ranks: Ranks, length: number) => Promise<void>,
): Case {
  return {
    ...{ id, name, on: 'machine', needs: [needs.nccl] },
    async run(rig) {
      const contexts = rig.devices.map((device) => rig.own(device.primaryContext()));
      const comms = await openCommunicators(contexts);
      try {
        for (const length of lengthsOn(rig)) await run(new Ranks(rig, comms), length);
      } finally {
        await Promise.all(comms.map((comm) => comm[Symbol.asyncDispose]()));
      }
    },
  };
}

const combined = (inputs: Uint32Array[], op: (a: number, b: number) => number) =>
  inputs.reduce((result, input) => result.map((value, i) => op(value, input[i])));
const add = (a: number, b: number) => a + b;

export const collectives = defineSuite('collectives', [
  onRanks(
    'reductions',
    "NCCL's reductions reach every rank, the root, or a share of each",
    async (ranks, length) => {
      const { length: size } = ranks.comms;
      const [inputs, memory] = await ranks.words(length * size);
      const [sums, most, shares] = [length * size, length * size, length].map((n) =>
        ranks.zeros(n),
      );
      ranks.each((comm, rank) => {
        comm.allReduce(memory[rank], { into: sums[rank] });
        comm.reduce(memory[rank], size - 1, { op: 'max', into: most[rank] });
        comm.reduceScatter(memory[rank], shares[rank]);
      });
      const [sum, max] = [combined(inputs, add), combined(inputs, (a, b) => Math.max(a, b))];
      await ranks.check('An all-reduce', sums, () => sum);
      await ranks.check('A reduce', most, (rank) => (rank === size - 1 ? max : max.map(() => 0)));
      await ranks.check('A reduce-scatter', shares, (rank) =>
        sum.subarray(rank * length, (rank + 1) * length),
      );
    },
  ),
  onRanks(
    'copies',
    'Gathers, broadcasts and a ring of sends move exactly their bytes',
    async (ranks, length) => {
      const { length: size } = ranks.comms;
      const [inputs, memory] = await ranks.words(length);
      const [gathered, passed] = [ranks.zeros(length * size), ranks.zeros(length)];
      const previous = (rank: number) => (rank + size - 1) % size;
      ranks.each((comm, rank) => {
        comm.allGather(memory[rank], gathered[rank]);
        comm.send(memory[rank], (rank + 1) % size);
        comm.receive(passed[rank], previous(rank));
      });
      ranks.each((comm, rank) => comm.broadcast(memory[rank].as(u8), size - 1));
      const all = new Uint32Array(length * size);
      inputs.forEach((input, rank) => all.set(input, rank * length));
      await ranks.check('An all-gather', gathered, () => all);
      await ranks.check('A send', passed, (rank) => inputs[previous(rank)]);
      await ranks.check('A broadcast', memory, () => inputs[size - 1]);
    },
  ),
  onRanks(
    'graphs',
    'An all-reduce of floats replays from a graph, in order with other work',
    async (ranks, length) => {
      const { length: size } = ranks.comms;
      const [inputs, sums] = [ranks.zeros(length), ranks.zeros(length)];
      const graphs = ranks.comms.map((comm, rank) =>
        comm.context.stream.capture(() =>
          comm.allReduce(inputs[rank].as(f32), { into: sums[rank].as(f32) }),
        ),
      );
      try {
        for (const scale of [0.5, 3]) {
          graphs.forEach((graph, rank) => {
            inputs[rank].as(f32).fill(scale * (rank + 1));
            graph.replay();
          });
          const expected = new Float32Array(length).fill((scale * size * (size + 1)) / 2);
          await ranks.check('A replayed all-reduce', sums, () => new Uint32Array(expected.buffer));
        }
      } finally {
        for (const graph of graphs) graph.dispose();
      }
    },
  ),
]);
