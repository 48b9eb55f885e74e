import { type PeerRoute, u32, u8 } from '@warpline/cuda-core';
import { checkEqual } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { defineSuite, onPairsAndContexts } from '../case/suite';
import { launchBasic, seeded, step } from '../fixtures/basics';
import { Gate } from '../fixtures/gate';
import { bulkWords, RAGGED_SPANS, timeTransfer } from '../fixtures/timed-copy';
import { stepped } from '../reference/words';

/** Turns on whatever peer access is offered, with no probe: a link that is offered has to work. */
function connect({ context, peer, own }: Rig): void {
  for (const [from, to] of [
    [context, peer],
    [peer, context],
  ]) {
    if (!from.device.canAccessPeer(to.device)) continue;
    from.enablePeerAccess(to);
    // Primary contexts outlive the case.
    own({ [Symbol.dispose]: () => from.disablePeerAccess(to) });
  }
}

async function checkBulkCopy(rig: Rig, route: PeerRoute): Promise<void> {
  const [input, from] = await seeded(rig, bulkWords(rig));
  const to = rig.zeros(u32, input.length, rig.peer);
  await timeTransfer(rig, to.bytes, () => to.copyFromPeer(from, { route }));
  checkEqual(await to.download(), input, `A ${route} copy from ${from.context} to ${to.context}`);
}

export const peerCopies = defineSuite('peer-copies', [
  ...onPairsAndContexts({
    id: 'direct',
    name: "The driver's own copy arrives, over peer access where that is offered",
    run(rig) {
      connect(rig);
      return checkBulkCopy(rig, 'direct');
    },
  }),
  ...onPairsAndContexts({
    id: 'staged',
    name: 'A copy through pinned host memory arrives',
    run: (rig) => checkBulkCopy(rig, 'staged'),
  }),
  ...onPairsAndContexts({
    id: 'ragged',
    name: 'Copies of odd lengths at odd offsets move exactly their bytes',
    async run(rig) {
      connect(rig);
      const source = rig.random.bits(u8, 8192);
      const from = await rig.upload(source);
      for (const [offset, length] of RAGGED_SPANS) {
        const expected = rig.random.bits(u8, 8192);
        const to = await rig.upload(expected, rig.peer);
        await to.slice(offset, offset + length).copyFromPeer(from.slice(7, 7 + length));
        expected.set(source.subarray(7, 7 + length), offset);
        checkEqual(await to.download(), expected, `${length} bytes at ${offset}`);
      }
    },
  }),
  ...onPairsAndContexts({
    id: 'ordered',
    name: "A copy waits for the source's queued work, and later work on both sides waits for it",
    async run(rig) {
      connect(rig);
      const [input, from] = await seeded(rig, 4096);
      const [, to] = await seeded(rig, 4096, rig.peer);
      launchBasic.load(rig, rig.peer);
      // The driver may set up its route on the first copy, and wait for running kernels to do so.
      await to.slice(0, 1024).copyFromPeer(from.slice(0, 1024));
      const gate = new Gate(rig, rig.context.stream);
      step(rig, from, from, 1);
      const copied = to.copyFromPeer(from);
      step(rig, from, from, 2);
      step(rig, to, to, 3);
      await Promise.all([gate.open(), copied]);
      checkEqual(await to.download(), stepped(input, 1, 3), 'The destination');
      checkEqual(await from.download(), stepped(input, 1, 2), 'The source');
    },
  }),
  {
    id: 'kernel-access',
    name: "A kernel reads and writes its peer's memory in place",
    on: 'pair',
    needs: [needs.peerAccess],
    async run(rig) {
      connect(rig);
      const [input, remote] = await seeded(rig, 16_384, rig.peer);
      const local = rig.zeros(u32, input.length);
      step(rig, local, remote, 1);
      checkEqual(await local.download(), stepped(input, 1), 'What it read');
      step(rig, remote, local, 2, rig.context.stream);
      checkEqual(await remote.download(), stepped(input, 1, 2), 'What it wrote');
    },
  },
  {
    id: 'pool-access',
    name: "A kernel reads its peer's stream-ordered memory",
    on: 'pair',
    needs: [needs.peerAccess, needs.attribute('MEMORY_POOLS_SUPPORTED')],
    async run(rig) {
      connect(rig);
      const input = rig.random.bits(u32, 4096);
      using remote = rig.peer.alloc(u32, input.length, { stream: rig.peer.stream });
      await remote.upload(input);
      const local = rig.zeros(u32, input.length);
      step(rig, local, remote, 1);
      checkEqual(await local.download(), stepped(input, 1));
    },
  },
]);
