import { checkBlockLimits, registerCap, u32, u64 } from '@warpline/cuda-core';
import { setTimeout as delay } from 'node:timers/promises';
import { check, checkEqual, checkThrows } from '../../case/checks';
import { needs } from '../../case/needs';
import type { Rig } from '../../case/rig';
import type { Case } from '../../case/suite';
import { Gate } from '../../fixtures/gate';
import { lifecycleModule, localModule } from '../../kernels/generated';
import {
  ANSWER_WORD,
  checkMissingEntry,
  registerMailbox,
  SHARED_BYTES,
  WARP,
  workerIn,
} from './worker';

const { ptx } = lifecycleModule;

const sharedBytesOn = ({ device }: Rig) =>
  Math.min(SHARED_BYTES, device.limits.sharedBytesPerBlock);

/** The scenario against the device's own limits, and the attributes that a real kernel reports. */
export const onDeviceCases: Case[] = [
  {
    id: 'primary-context',
    name: 'The primary context is not green, and has all the SMs of a device with sound figures',
    run({ device, context }) {
      const { threadsPerBlock, threadsPerSm, blocksPerSm, registersPerBlock } = device.limits;
      const { sharedBytesPerBlock, sharedBytesPerSm } = device.limits;
      check(device.name !== '', 'The device has no name');
      const sound =
        device.sms > 0 &&
        blocksPerSm > 0 &&
        threadsPerSm >= threadsPerBlock &&
        registersPerBlock >= threadsPerBlock &&
        sharedBytesPerSm >= sharedBytesPerBlock;
      check(sound, `The limits contradict each other: ${JSON.stringify(device.limits)}`);
      checkEqual([context.kind, context.sms], ['primary', device.sms], 'Its kind and SMs');
    },
  },
  {
    id: 'green-context',
    name: 'A green context of 8 SMs reports them and makes streams, and one of 7 is refused',
    needs: [needs.greenContexts],
    async run({ device }) {
      await using green = device.greenContext({ sms: 8 });
      checkEqual([green.kind, green.sms], ['green', 8], 'Its kind and SMs');
      await green.createStream().synchronize();
      const seven = () => device.greenContext({ sms: 7 });
      await checkThrows(seven, 'INVALID_ARGUMENT', 7, device.sms, 8, 16);
    },
  },
  {
    id: 'register-cap',
    name: 'A kernel that is loaded with the register cap for 32 warps can run that many',
    run({ device, context }) {
      const maxRegisters = registerCap(32, device.limits.registersPerBlock);
      check(maxRegisters, 'There should be a cap for 32 warps');
      using module = context.loadModule(localModule.ptx, { maxRegisters });
      const kernel = module.kernel('manyLiveValues', [u64, u32]);
      const { registers } = kernel.attributes;
      check(registers <= maxRegisters, `It uses ${registers} registers, over ${maxRegisters}`);
      kernel.prepare({ block: 32 * WARP });
    },
  },
  {
    id: 'block-limits',
    name: "A block at the device's limits fits, and one beyond either is refused",
    async run({ device: { limits } }) {
      const { threadsPerBlock: threads, sharedBytesPerBlock: sharedBytes } = limits;
      checkBlockLimits('worker', { threads, sharedBytes }, limits);
      const wide = () =>
        checkBlockLimits('worker', { threads: threads + WARP, sharedBytes }, limits);
      await checkThrows(wide, 'LIMIT_EXCEEDED', 'worker', threads + WARP, threads);
      const deep = () =>
        checkBlockLimits('worker', { threads, sharedBytes: sharedBytes + 1 }, limits);
      await checkThrows(deep, 'LIMIT_EXCEEDED', 'worker', sharedBytes + 1, sharedBytes);
    },
  },
  {
    id: 'mailbox',
    name: "Registered host memory has a device address, which is the host's where that is supported",
    needs: [needs.attribute('HOST_REGISTER_SUPPORTED')],
    run(rig) {
      const { address, hostAddress } = registerMailbox(rig);
      check(address !== 0n, 'Its device address is null');
      if (rig.device.attribute('CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM')) {
        checkEqual(address, hostAddress, 'Its device address');
      }
    },
  },
  {
    id: 'missing-entry',
    name: 'A missing entry is refused by name, and a load that asked for it leaves no module',
    async run({ context, load }) {
      await checkMissingEntry(() => load(ptx).kernel('absent', []));
      await checkMissingEntry(() => context.loadModule(ptx, { entries: ['worker', 'absent'] }));
    },
  },
  {
    id: 'attributes',
    name: 'A kernel reports its registers, local memory and launch bound, and a global reads back',
    async run({ load }) {
      const { registers, localBytes, maxThreadsPerBlock } = workerIn(load(ptx)).attributes;
      check(registers > 0 && registers <= 255, `It reports ${registers} registers`);
      check(localBytes >= 128, `It reports ${localBytes} local bytes, but has an array of 128`);
      checkEqual(maxThreadsPerBlock, 512, 'Its largest block');
      checkEqual(await load(ptx).global('revision', u32).download(), [6], 'The global');
    },
  },
  {
    id: 'shape',
    name: "A block beyond the kernel's bound is refused, and shared memory is opted in to exactly",
    async run(rig) {
      const kernel = workerIn(rig.load(ptx));
      const { registers } = kernel.attributes;
      await checkThrows(
        () => kernel.prepare({ block: 1024 }),
        'LIMIT_EXCEEDED',
        registers,
        512,
        1024,
      );
      const sharedBytes = sharedBytesOn(rig);
      kernel.prepare({ block: 256, sharedBytes });
      checkEqual(kernel.attributes.maxDynamicSharedBytes, sharedBytes, 'What it is opted in to');
    },
  },
  {
    id: 'scratch',
    name: "A module's scratch memory starts empty, is zeroed, and goes when it unloads",
    async run({ context }) {
      // The scratch is likely to be given this memory, which would show if it were not zeroed.
      const dirty = context.alloc(u32, 1024);
      dirty.fill(0xffffffff);
      await dirty[Symbol.asyncDispose]();
      const module = context.loadModule(ptx);
      checkEqual(module.scratch.length, 0, "A fresh module's scratch");
      const scratch = module.allocScratch(4096);
      checkEqual(await scratch.download(), new Uint8Array(4096), 'New scratch memory');
      await module[Symbol.asyncDispose]();
      await checkThrows(() => scratch.download(), 'DISPOSED');
    },
  },
  {
    id: 'occupancy',
    name: "Occupancy follows from the device's limits and the kernel's registers and shared memory",
    run(rig) {
      const { device } = rig;
      const { threadsPerSm, blocksPerSm, sharedBytesPerSm } = device.limits;
      const kernel = workerIn(rig.load(ptx));
      const registers = Math.ceil(kernel.attributes.registers / 8) * 8;
      const byRegisters = device.attribute('MAX_REGISTERS_PER_MULTIPROCESSOR') / (registers * 256);
      const plain = Math.floor(Math.min(threadsPerSm / 256, blocksPerSm, byRegisters));
      checkEqual(kernel.occupancy({ block: 256 }), plain, 'Blocks on an SM');
      const sharedBytes = sharedBytesOn(rig);
      const each = sharedBytes + device.attribute('RESERVED_SHARED_MEMORY_PER_BLOCK');
      const limited = Math.min(plain, Math.floor(sharedBytesPerSm / each));
      checkEqual(kernel.occupancy({ block: 256, sharedBytes }), limited, 'With shared memory');
    },
  },
  {
    id: 'stack-limit',
    name: 'The stack limit set to 4096 reads back',
    async run({ context }) {
      const before = context.getLimit('stackBytes');
      await context.setLimit('stackBytes', 4096);
      checkEqual(context.getLimit('stackBytes'), 4096, 'The stack limit');
      await context.setLimit('stackBytes', before);
    },
  },
  {
    id: 'launch',
    name: 'A launch returns at once, is not done while it is held, and then leaves its answer',
    needs: [needs.attribute('HOST_REGISTER_SUPPORTED')],
    async run(rig) {
      const { stream } = rig.context;
      const mailbox = registerMailbox(rig);
      const shape = { grid: 2, block: 256, sharedBytes: sharedBytesOn(rig) };
      workerIn(rig.load(ptx)).launch(shape, mailbox, 3);
      await delay(2);
      const [doneEarly, earlyAnswer] = [stream.done, mailbox.view[ANSWER_WORD]];
      mailbox.view[0] = 1;
      await stream.synchronize();
      checkEqual([doneEarly, earlyAnswer], [false, 0], 'Done, and the answer, while it was held');
      checkEqual([stream.done, mailbox.view[ANSWER_WORD]], [true, 3028], 'Done, and the answer');
    },
  },
  {
    id: 'resident-kernel',
    name: 'A resident kernel answers a value written after its launch, while the event loop runs',
    run: (rig) => new Gate(rig, rig.context.stream).open(),
  },
  {
    id: 'unload',
    name: 'An unloaded module refuses to launch, and loading it again starts afresh',
    async run({ context, load }) {
      const module = context.loadModule(ptx);
      const kernel = workerIn(module);
      module.global('revision', u32).fill(7);
      await module[Symbol.asyncDispose]();
      await checkThrows(() => kernel.launch({ grid: 1, block: 1 }, null, 0), 'DISPOSED');
      checkEqual(await load(ptx).global('revision', u32).download(), [6], 'The global');
    },
  },
];
