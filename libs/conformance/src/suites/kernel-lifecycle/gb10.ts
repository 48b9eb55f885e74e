import { checkBlockLimits, registerCap, u32 } from '@warpline/cuda-core';
import type { Latch } from '@warpline/cuda-core/sim';
import { check, checkEqual, checkThrows } from '../../case/checks';
import type { Rig } from '../../case/rig';
import type { Case } from '../../case/suite';
import {
  ANSWER_WORD,
  checkMissingEntry,
  registerMailbox,
  SHARED_BYTES,
  WARP,
  workerIn,
} from './worker';

/** The image of a module that stands in for lifecycle.cu, with attributes that are known exactly. */
function scriptedImage({ simulator }: Rig, latch?: Latch): Uint8Array {
  return simulator.scriptModule({
    globals: { revision: Uint32Array.of(6) },
    kernels: {
      worker: {
        parameters: [8, 4],
        registers: 40,
        localBytes: 128,
        maxThreadsPerBlock: 512,
        *run({ args: [mailbox, slot], grid, block, memory }) {
          yield latch;
          const answer = Number(slot) * 1000 + grid[0] * 10 + block[0] / WARP;
          memory(mailbox as bigint, 4096).setUint32(4 * ANSWER_WORD, answer, true);
        },
      },
    },
  });
}

const cases: Case[] = [
  {
    id: 'device',
    name: 'Opening the device reports its figures and retains the primary context once',
    async run({ device, simulator }) {
      const context = device.primaryContext();
      checkEqual(simulator.live().primaryRetains, 1, 'Retains while it is open');
      const { block: _block, grid: _grid, ...limits } = device.limits;
      const { name, computeCapability, sms } = device;
      const hostAtomics = device.attribute('HOST_NATIVE_ATOMIC_SUPPORTED');
      checkEqual(
        { name, ...computeCapability, sms, ...limits, hostAtomics },
        {
          name: 'Simulated GB10',
          major: 12,
          minor: 1,
          sms: 48,
          threadsPerBlock: 1024,
          threadsPerSm: 1536,
          blocksPerSm: 24,
          registersPerBlock: 65_536,
          sharedBytesPerBlock: 101_376,
          sharedBytesPerSm: 102_400,
          hostAtomics: 1,
        },
      );
      checkEqual([context.kind, context.sms], ['primary', 48], "The context's kind and SMs");
      await context[Symbol.asyncDispose]();
      checkEqual(simulator.live().primaryRetains, 0, 'Retains once it is disposed');
    },
  },
  {
    id: 'green-context',
    name: 'A green context has 8 of 48 SMs, and one of 7 is refused with the sizes that would work',
    async run({ device, simulator }) {
      await using green = device.greenContext({ sms: 8 });
      checkEqual([green.sms, green.device.sms], [8, 48], 'Its SMs, and those of the device');
      const { streams } = simulator.live();
      green.createStream();
      checkEqual(simulator.live().streams, streams + 1, 'Live streams');
      const seven = () => device.greenContext({ sms: 7 });
      await checkThrows(seven, 'INVALID_ARGUMENT', 7, 48, '8, 16, 24, 32, 40, 48');
    },
  },
  {
    id: 'register-cap',
    name: 'The register cap is none for 1 or 8 warps, 128 for 16 and 64 for 32',
    run({ device: { limits } }) {
      const caps = [1, 8, 16, 32].map((warps) => registerCap(warps, limits.registersPerBlock));
      checkEqual(caps, [undefined, undefined, 128, 64], 'The caps');
      checkEqual(registerCap(32, 16_384), 16, 'The cap for 32 warps with 16,384 registers');
    },
  },
  {
    id: 'block-limits',
    name: '32 warps fit, but not 33, nor 50,000 bytes against a limit of 49,152',
    async run({ device }) {
      const sharedBytesPerBlock = device.attribute('MAX_SHARED_MEMORY_PER_BLOCK');
      const limits = { ...device.limits, sharedBytesPerBlock };
      const admit = (warps: number, sharedBytes: number) =>
        checkBlockLimits('worker', { threads: warps * WARP, sharedBytes }, limits);
      admit(32, 512);
      await checkThrows(() => admit(33, 512), 'LIMIT_EXCEEDED', 'worker', 1056, 1024);
      await checkThrows(() => admit(32, 50_000), 'LIMIT_EXCEEDED', 'worker', 50_000, 49_152);
    },
  },
  {
    id: 'attributes',
    name: 'A kernel reports 40 registers, 128 local bytes and 512 threads, and a global holds 6',
    async run(rig) {
      const module = rig.load(scriptedImage(rig));
      const { registers, localBytes, maxThreadsPerBlock } = workerIn(module).attributes;
      checkEqual([registers, localBytes, maxThreadsPerBlock], [40, 128, 512], 'Its attributes');
      checkEqual(await module.global('revision', u32).download(), [6], 'The global');
    },
  },
  {
    id: 'shape',
    name: '1024 threads are refused, and occupancy is 1 with 0x10200 shared bytes and 6 without',
    async run(rig) {
      const kernel = workerIn(rig.load(scriptedImage(rig)));
      await checkThrows(() => kernel.prepare({ block: 1024 }), 'LIMIT_EXCEEDED', 40, 512, 1024);
      kernel.prepare({ block: 256, sharedBytes: SHARED_BYTES });
      checkEqual(kernel.attributes.maxDynamicSharedBytes, SHARED_BYTES, 'What it is opted in to');
      const blocks = [SHARED_BYTES, 0].map((sharedBytes) =>
        kernel.occupancy({ block: 256, sharedBytes }),
      );
      checkEqual(blocks, [1, 6], 'Blocks on an SM');
    },
  },
  {
    id: 'launch',
    name: 'A launch is held by a latch, then answers 3028, and is in the launch log',
    async run(rig) {
      const { simulator, context } = rig;
      const latch = simulator.latch();
      rig.own({ [Symbol.dispose]: () => latch.release() });
      const mailbox = registerMailbox(rig);
      const kernel = workerIn(rig.load(scriptedImage(rig, latch)));
      kernel.launch({ grid: 2, block: 256, sharedBytes: SHARED_BYTES }, mailbox, 3);
      // The simulator answers a query before it does any work, so the first proves nothing.
      check(!context.stream.done && !context.stream.done, 'The stream was done while it was held');
      latch.release();
      await context.stream.synchronize();
      checkEqual(
        [context.stream.done, mailbox.view[ANSWER_WORD]],
        [true, 3028],
        'Done, and the answer',
      );
      const log = simulator.launches.map((each) => [
        each.grid,
        each.block,
        each.sharedBytes,
        each.args,
      ]);
      checkEqual(log, [[[2, 1, 1], [256, 1, 1], SHARED_BYTES, [mailbox.address, 3]]], 'The log');
    },
  },
  {
    id: 'unload',
    name: 'Neither unloading nor a load that lacks an entry leaves a module or its scratch alive',
    async run(rig) {
      const { simulator, context } = rig;
      const image = scriptedImage(rig);
      const alive = () => [simulator.live().modules, simulator.live().deviceBytes];
      const [, bytes] = alive();
      await checkMissingEntry(() => context.loadModule(image, { entries: ['absent'] }));
      // Reading the free memory lets deferred frees happen.
      context.memoryInfo();
      checkEqual(alive(), [0, bytes], 'Modules and bytes after the refused load');
      const module = context.loadModule(image);
      module.allocScratch(4096);
      const [modules, bytesLoaded] = alive();
      check(modules === 1 && bytesLoaded >= bytes + 4096, 'The module or its scratch is not alive');
      await module[Symbol.asyncDispose]();
      checkEqual(alive(), [0, bytes], 'Modules and bytes after unloading');
    },
  },
  {
    id: 'failed-load',
    name: 'A load that the driver fails with result 200 names the call and the result',
    async run(rig) {
      rig.simulator.failNext('cuModuleLoadDataEx', 200);
      const load = () => rig.context.loadModule(scriptedImage(rig));
      await checkThrows(load, 'DRIVER_ERROR', 'cuModuleLoadData', 'CUDA_ERROR_INVALID_IMAGE');
    },
  },
];

/** The scenario's exact values, with what only a simulator has: scripts, counts, logs and failures. */
export const gb10Cases = cases.map((each): Case => ({
  ...each,
  id: `gb10-${each.id}`,
  name: `${each.name} (simulated GB10)`,
  simulator: { profile: 'gb10' },
}));
