import { check, checkEqual } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { type Case, defineSuite } from '../case/suite';
import { checkUsable, launchBasic, seeded, smsUsedBy, step } from '../fixtures/basics';
import { Gate } from '../fixtures/gate';
import { stepped } from '../reference/words';

const partition = ({ device, own }: Rig, sms: number[]) => device.partition(sms).map(own);

const cases: Case[] = [
  {
    id: 'exact-sms',
    name: 'Kernels of a green context run on exactly as many SMs as it was given',
    async run(rig) {
      for (const sms of [8, 16]) {
        const green = rig.own(rig.device.greenContext({ sms }));
        checkEqual((await smsUsedBy(rig, green)).length, sms, 'SMs that ran a block');
      }
    },
  },
  {
    id: 'rounded-up',
    name: 'A size that is rounded up is reported as the kernels find it',
    async run(rig) {
      const green = rig.own(rig.device.greenContext({ sms: 9, roundUp: true }));
      check(green.sms > 9 && green.sms <= 16, `9 SMs were rounded to ${green.sms}`);
      checkEqual((await smsUsedBy(rig, green)).length, green.sms, 'SMs that ran a block');
    },
  },
  {
    id: 'disjoint',
    name: 'The partitions of one split share no SM',
    async run(rig) {
      const [a, b] = await Promise.all(
        partition(rig, [8, 16]).map((green) => smsUsedBy(rig, green)),
      );
      checkEqual(a.filter((sm) => b.includes(sm)).length, 0, 'SMs in both partitions');
      checkEqual([a.length, b.length], [8, 16], 'SMs in each');
    },
  },
  {
    id: 'shared-memory-space',
    name: "Work on the primary context's memory passes in order through two partitions",
    async run(rig) {
      const [input, data] = await seeded(rig, 4096);
      const contexts = [...partition(rig, [8, 8]), rig.context];
      for (const context of contexts) launchBasic.load(rig, context);
      const gate = new Gate(rig, contexts[0].stream);
      for (const [salt, { stream }] of contexts.entries()) {
        if (salt > 0) stream.wait(contexts[salt - 1].stream);
        step(rig, data, data, salt, stream);
      }
      await gate.open();
      checkEqual(await data.download(), stepped(input, 0, 1, 2));
    },
  },
  {
    id: 'side-by-side',
    name: 'One partition works while a resident kernel holds the other',
    async run(rig) {
      const [held, free] = partition(rig, [8, 8]);
      const [input, data] = await seeded(rig, 4096, free);
      launchBasic.load(rig, free);
      const gate = new Gate(rig, held.stream);
      await gate.holding();
      step(rig, data, data, 1);
      await free.synchronize();
      check(!held.stream.done, 'The work finished only once the resident kernel had given up');
      await gate.open();
      checkEqual(await data.download(), stepped(input, 1));
    },
  },
  {
    id: 'primary-unharmed',
    name: 'The primary context has every SM while a green one exists, and works after it has gone',
    async run(rig) {
      const [green] = partition(rig, [8]);
      await checkUsable(rig, green);
      checkEqual(
        (await smsUsedBy(rig, rig.context)).length,
        rig.device.sms,
        'SMs that ran a block',
      );
      await green[Symbol.asyncDispose]();
      await checkUsable(rig);
    },
  },
];

export const greenContexts = defineSuite(
  'green-contexts',
  cases.map((each) => ({ ...each, needs: [needs.greenContexts] })),
);
