import { type Context, i32, type PinnedOptions, ptr, u32, u64 } from '@warpline/cuda-core';
import { openGroup, type Group } from '@warpline/multigpu';
import { checkEqual } from '../case/checks';
import { needs } from '../case/needs';
import type { Rig } from '../case/rig';
import { type Case, defineSuite, onPairsAndContexts } from '../case/suite';
import { step } from '../fixtures/basics';
import { groupOfTwo } from '../fixtures/group';
import { managedModule } from '../kernels/generated';
import { KIB, range, stepped } from '../reference/words';

const ONE_THREAD = { grid: 1, block: 1 };
const managed = [needs.managedMemory];

/** The module's two variables in a group, and what its members can do to them. */
function variablesIn(group: Group) {
  const module = group.loadModule(managedModule.ptx);
  const [first, second] = [module.managed('first', i32), module.managed('second', i32)];
  return {
    group,
    first,
    async addressSeenBy(member: number): Promise<bigint> {
      using out = group.contexts[member].zeros(u64, 1);
      module.kernel('addressOfFirst', [ptr(u64)])[member].launch(ONE_THREAD, out);
      return (await out.download())[0];
    },
    async write(member: number, value: number): Promise<void> {
      first.view[0] = 0;
      module.kernel('writeFirst', [i32])[member].launch(ONE_THREAD, value);
      await group.synchronize();
    },
    async read(member: number): Promise<number> {
      second.view[0] = 0;
      module.kernel('copyFirstToSecond', [])[member].launch(ONE_THREAD);
      await group.synchronize();
      return second.view[0];
    },
    async writeThrough(member: number, address: bigint, value: number): Promise<void> {
      module.kernel('writeThrough', [u64, i32])[member].launch(ONE_THREAD, address, value);
      await group.synchronize();
    },
  };
}

type Variables = ReturnType<typeof variablesIn>;

const alone = async ({ cuda, device, own }: Rig) =>
  variablesIn(own(await openGroup(cuda, { devices: [device.ordinal] })));

const together = async (rig: Rig) => variablesIn(await groupOfTwo(rig));

async function checkOneAddress({ group, first, addressSeenBy }: Variables): Promise<void> {
  for (const [member, context] of group.contexts.entries()) {
    checkEqual(await addressSeenBy(member), first.hostAddress, `The address in ${context}`);
  }
}

/** The driver's flags for pinned memory, as options. */
const pinnedOptions = (flags: number): PinnedOptions => ({
  portable: (flags & 1) !== 0,
  mapped: (flags & 2) !== 0,
  writeCombined: (flags & 4) !== 0,
});

async function checkPinnedFlags({ group, writeThrough }: Variables): Promise<void> {
  for (const flags of range(8)) {
    const options = pinnedOptions(flags);
    await using pinned = group.allocPinned(i32, 1, options);
    const address = options.writeCombined
      ? pinned.addressIn(group.contexts[0])
      : pinned.hostAddress;
    for (const [member, context] of group.contexts.entries()) {
      const what = `With flags ${flags}, in ${context}`;
      checkEqual(pinned.addressIn(context), address, `${what}, the address`);
      const value = 0xd000 + context.device.ordinal * 0x100 + flags;
      pinned.view[0] = 0;
      await writeThrough(member, address, value);
      checkEqual(pinned.view[0], value, `${what}, what the host read`);
    }
  }
}

/** 256 KiB of managed memory goes from the host through each context in turn, and back. */
async function checkMigration(rig: Rig, contexts: Context[], hinted: boolean): Promise<void> {
  const input = rig.random.bits(u32, 64 * KIB);
  const data = rig.own(rig.context.allocManaged(u32, input.length));
  data.view.set(input);
  for (const [salt, { device, stream }] of contexts.entries()) {
    if (hinted) data.advise(salt === 0 ? 'readMostly' : 'unsetReadMostly', device);
    if (hinted) data.prefetch(device, { stream });
    step(rig, data, data, salt, stream);
    if (hinted) data.prefetch('host', { stream });
    await stream.synchronize();
    checkEqual(data.view, stepped(input, ...range(salt + 1)), `After device ${device.ordinal}`);
  }
}

const cases: Case[] = [
  {
    id: 'address',
    name: 'A managed variable has the same address on the host and the device',
    run: async (rig) => checkOneAddress(await alone(rig)),
  },
  ...onPairsAndContexts({
    id: 'shared-address',
    name: 'A managed variable has one address on the host and in both contexts',
    run: async (rig) => checkOneAddress(await together(rig)),
  }),
  {
    id: 'device-to-host',
    name: 'The host reads what the device wrote to a managed variable',
    async run(rig) {
      const { first, write } = await alone(rig);
      await write(0, 0xa000 + rig.device.ordinal);
      checkEqual(first.view[0], 0xa000 + rig.device.ordinal, 'What the host read');
    },
  },
  {
    id: 'host-to-device',
    name: 'A kernel copies what the host wrote to the second variable',
    async run(rig) {
      const { first, read } = await alone(rig);
      first.view[0] = 0xb000 + rig.device.ordinal;
      checkEqual(await read(0), 0xb000 + rig.device.ordinal, 'The second variable');
    },
  },
  ...onPairsAndContexts({
    id: 'device-to-device',
    name: 'The first context reads what the second wrote to a managed variable',
    async run(rig) {
      const { read, write } = await together(rig);
      await write(1, 0xc0de);
      checkEqual(await read(0), 0xc0de, 'What the first context read');
    },
  }),
  {
    id: 'pinned-flags',
    name: 'Beside managed variables, the device writes to pinned memory with each of eight flags',
    run: async (rig) => checkPinnedFlags(await alone(rig)),
  },
  ...onPairsAndContexts({
    id: 'shared-pinned-flags',
    name: 'Pinned memory with each of eight flags has one address, through which both contexts write',
    run: async (rig) => checkPinnedFlags(await together(rig)),
  }),
  ...onPairsAndContexts({
    id: 'migration',
    name: 'Managed pages follow the work from the host through both contexts',
    run: (rig) => checkMigration(rig, [rig.context, rig.peer], false),
  }),
  {
    id: 'prefetch-and-advice',
    name: 'Prefetching and advice leave managed memory coherent',
    needs: [needs.concurrentManagedAccess],
    run: (rig) => checkMigration(rig, [rig.context, rig.context], true),
  },
];

export const managedMemory = defineSuite(
  'managed-memory',
  cases.map((each) => ({ ...each, needs: [...managed, ...(each.needs ?? [])] })),
);
