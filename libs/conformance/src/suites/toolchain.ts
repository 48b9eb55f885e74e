import { type Device, u32, u64, u8 } from '@warpline/cuda-core';
import { ModelCache, openModel } from '@warpline/model-cache';
import { check, checkEqual, CheckError } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { launchBasic, step } from '../fixtures/basics';
import { basicsModule, manifest } from '../kernels/generated';
import { range, stepped } from '../reference/words';
import { explain } from '../run/explain';

interface ManifestEntry {
  readonly source: string;
  readonly module: string;
  readonly entries: readonly string[];
  readonly ptx: string;
}

/** Leaves out the modules for newer GPUs or managed memory, where their own cases are skipped. */
function modulesFor(device: Device): ManifestEntry[] {
  const { major, minor } = device.computeCapability;
  return manifest
    .filter(({ target }) => parseInt(target.slice('sm_'.length)) <= 10 * major + minor)
    .filter(({ module }) => module !== 'managed' || device.attribute('MANAGED_MEMORY'));
}

function naming<T>(subject: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw new CheckError(`${subject}: ${explain(error)}`);
  }
}

/** Fails with the source file, module and entry of the first kernel that does not resolve. */
export function resolveKernels(rig: Rig, { source, module, entries, ptx }: ManifestEntry): void {
  const origin = `module ${module}, from ${source}`;
  const { handle } = naming(origin, () => rig.load(ptx));
  for (const entry of entries) {
    const found = new BigUint64Array(1);
    const result = rig.context.whileCurrent(() =>
      rig.driver.cuModuleGetFunction(found, handle, entry),
    );
    const message = `Kernel ${entry} does not resolve in ${origin}: the driver gave ${result}`;
    check(result === 0 && found[0] !== 0n, message);
  }
}

async function roundTrip(rig: Rig, values: BigUint64Array): Promise<void> {
  const sent = await rig.upload(values);
  checkEqual(await sent.download(), values, 'Copied there and back');
  const copied = rig.zeros(u64, values.length);
  launchBasic(rig, 'copy64', { grid: 1, block: 32 }, copied, sent, values.length);
  checkEqual(await copied.download(), values, 'Copied by a kernel');
}

export const toolchain = defineSuite('toolchain', [
  {
    id: 'device',
    name: 'The ordinal is valid, and the compute capability is at least 7.0',
    run({ cuda, context: { device } }) {
      const { ordinal, computeCapability, uuid } = device;
      check(ordinal >= 0 && ordinal < cuda.devices.length, `There is no ordinal ${ordinal}`);
      const { major, minor } = computeCapability;
      check(major >= 7, `The compute capability is ${major}.${minor}, and 7.0 is needed`);
      const twin = cuda.devices.find((other) => other !== device && other.uuid === uuid);
      check(!twin, `Device ${twin?.ordinal} has the same UUID`);
    },
  },
  {
    id: 'modules-load',
    name: 'Every built-in module loads, and a synchronisation then reports no error',
    async run({ device, context, load }) {
      for (const { source, ptx } of modulesFor(device)) naming(source, () => load(ptx));
      await context.synchronize();
    },
  },
  {
    id: 'kernels-resolve',
    name: 'Every kernel in the manifest resolves in its module',
    run(rig) {
      for (const module of modulesFor(rig.device)) resolveKernels(rig, module);
    },
  },
  {
    id: 'checksum-kernel',
    name: "The model cache's built-in kernel loads, and agrees with the host",
    async run({ device, random }) {
      const range = { offset: 3, bytes: 50_001 };
      // The cache leaves its module in the context for the next time.
      await using context = device.primaryContext();
      await using model = await openModel(random.bits(u8, 65_536), { raw: true });
      await using cache = new ModelCache(model, context);
      await cache.load(range);
      await cache.verify(range);
    },
  },
  {
    id: 'all-ones-round-trip',
    name: 'Sixteen 64-bit values of all ones make the round trip',
    run: (rig) => roundTrip(rig, new BigUint64Array(16).fill(2n ** 64n - 1n)),
  },
  {
    id: 'patterns-round-trip',
    name: '64-bit values whose halves differ make the round trip',
    run: (rig) =>
      roundTrip(
        rig,
        BigUint64Array.of(
          0x1n,
          0xffffffffn,
          0xffffffff00000000n,
          0x8000000000000000n,
          0xdeadbeefcafebaben,
          0x0123456789abcdefn,
        ),
      ),
  },
  {
    id: 'repeated-rounds',
    name: 'Fifteen rounds of allocate, upload, launch, download and free are exact',
    async run(rig) {
      const { context, random } = rig;
      for (const round of range(15)) {
        const input = random.bits(u32, 1024);
        {
          await using data = await context.upload(input);
          step(rig, data, data, round);
          checkEqual(await data.download(), stepped(input, round), `Round ${round}`);
        }
        await context.synchronize();
      }
      resolveKernels(rig, basicsModule);
    },
  },
]);
