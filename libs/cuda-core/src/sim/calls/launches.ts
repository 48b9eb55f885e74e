import type { Dim3 } from '@warpline/ptx';
import type { Handle, Pointer } from '../../driver/abi';
import {
  CUconstants,
  CUfunction_attribute,
  CUlaunchAttributeID,
} from '../../driver/generated/enums';
import { CUlaunchAttribute, CUlaunchConfig } from '../../driver/generated/structs';
import { currentCaller } from '../caller';
import { type Job, type KernelCode, type Shape, volume } from '../code/code';
import type { KernelFunction } from '../code/module';
import {
  blocksPerSm,
  maxDynamicSharedBytes,
  threadsByBounds,
  threadsByRegisters,
} from '../code/occupancy';
import type { Context } from '../context';
import type { Machine } from '../machine';
import { field, isNull, read64s, readBytes, readInto, readStructs } from '../pointers';
import type { Task } from '../queue/work';
import { type ErrorName, notSimulated, Refusal, refuse } from '../refusal';
import type { Calls } from './calls';

const AXES = ['X', 'Y', 'Z'] as const;
const PORTABLE_CLUSTER_BLOCKS = 8;
const MAX_CLUSTER_BLOCKS = 16;

/** Attributes that change only how fast a launch runs. */
const HINTS = new Set<number>([
  CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_IGNORE,
  CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
  CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
  CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PRIORITY,
  CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
  CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
]);

function checkShape(loaded: KernelFunction, { device, smIds }: Context, shape: Shape): void {
  const { grid, block, cluster, sharedBytes, cooperative } = shape;
  const { name, requiredThreads, requiredCluster, explicitCluster } = loaded.kernel;
  const fail = (error: ErrorName, why: string) =>
    refuse(error, `Cannot launch ${name}: ${why}`, { kernel: name, ...shape });
  const within = (what: string, value: number, limit: number, error?: ErrorName) => {
    if (value >= 1 && value <= limit) return;
    fail(error ?? 'INVALID_VALUE', `${what} is ${value}, outside 1..${limit}`);
  };

  AXES.forEach((axis, at) => {
    within(`grid ${axis}`, grid[at], device.attribute(`MAX_GRID_DIM_${axis}`));
    within(`block ${axis}`, block[at], device.attribute(`MAX_BLOCK_DIM_${axis}`));
  });
  const threads = volume(block);
  within('the thread count', threads, threadsByBounds(loaded));
  within('the thread count', threads, threadsByRegisters(loaded), 'LAUNCH_OUT_OF_RESOURCES');
  if (requiredThreads && String(requiredThreads) !== String(block)) {
    fail('INVALID_VALUE', `it requires blocks of (${String(requiredThreads)})`);
  }
  if (sharedBytes > 0) within('dynamic shared memory', sharedBytes, maxDynamicSharedBytes(loaded));

  if (cooperative) {
    if (!device.attribute('COOPERATIVE_LAUNCH')) fail('NOT_SUPPORTED', 'no cooperative launches');
    const resident = blocksPerSm(loaded, threads, sharedBytes) * smIds.length;
    within('the block count', volume(grid), resident, 'COOPERATIVE_LAUNCH_TOO_LARGE');
  }
  if (!cluster) {
    if (explicitCluster) fail('INVALID_CLUSTER_SIZE', 'it must be launched in clusters');
    return;
  }
  if (!device.attribute('CLUSTER_LAUNCH')) fail('NOT_SUPPORTED', 'the device has no clusters');
  const { CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: large } = CUfunction_attribute;
  const limit = loaded.attributes.get(large) ? MAX_CLUSTER_BLOCKS : PORTABLE_CLUSTER_BLOCKS;
  const most = Math.min(limit, loaded.kernel.maxClusterBlocks ?? limit);
  within('the cluster size', volume(cluster), most, 'INVALID_CLUSTER_SIZE');
  if (grid.some((blocks, at) => blocks % cluster[at] !== 0)) {
    fail('INVALID_CLUSTER_SIZE', `clusters of (${String(cluster)}) do not divide the grid`);
  }
  if (requiredCluster && String(requiredCluster) !== String(cluster)) {
    fail('INVALID_CLUSTER_SIZE', `it requires clusters of (${String(requiredCluster)})`);
  }
}

/** The arguments that `extra` passes as one block. */
function packedParams({ paramBytes }: KernelCode, extra: Pointer): Buffer {
  const list = read64s(extra, 4);
  const entries = new Map([list.slice(0, 2), list.slice(2)] as [number, number][]);
  const [size] = read64s(entries.get(CUconstants.CU_LAUNCH_PARAM_BUFFER_SIZE) ?? null, 1);
  if (size < paramBytes) refuse('INVALID_VALUE', `${size} bytes of arguments, not ${paramBytes}`);
  return readBytes(entries.get(CUconstants.CU_LAUNCH_PARAM_BUFFER_POINTER) ?? null, paramBytes);
}

function readParams(kernel: KernelCode, kernelParams: Pointer, extra: Pointer): Buffer {
  if (!isNull(extra) && !isNull(kernelParams)) refuse('INVALID_VALUE', 'Arguments are given twice');
  if (!isNull(extra) && kernel.paramBytes > 0) return packedParams(kernel, extra);
  const params = Buffer.allocUnsafe(kernel.paramBytes).fill(0);
  const pointers = read64s(kernelParams, kernel.params.length);
  kernel.params.forEach(({ offset, size }, at) =>
    readInto(params.subarray(offset, offset + size), pointers[at]),
  );
  return params;
}

function readConfig(pointer: Pointer): { shape: Shape; stream: Handle } {
  const config = readBytes(pointer, CUlaunchConfig.size);
  const read = (name: keyof typeof CUlaunchConfig.fields) =>
    field(config, CUlaunchConfig.fields[name]);
  let cluster: Dim3 | undefined;
  let cooperative = false;
  for (const attribute of readStructs(read('attrs'), CUlaunchAttribute.size, read('numAttrs'))) {
    const value = (name: keyof typeof CUlaunchAttribute.fields) =>
      field(attribute, CUlaunchAttribute.fields[name]);
    const id = value('id');
    if (id === CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      cooperative = value('value.cooperative') !== 0;
    } else if (id === CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      cluster = [
        value('value.clusterDim.x'),
        value('value.clusterDim.y'),
        value('value.clusterDim.z'),
      ];
    } else if (!HINTS.has(id)) notSimulated(`launch attribute ${id}`);
  }
  const grid: Dim3 = [read('gridDimX'), read('gridDimY'), read('gridDimZ')];
  const block: Dim3 = [read('blockDimX'), read('blockDimY'), read('blockDimZ')];
  const shape = { grid, block, sharedBytes: read('sharedMemBytes'), cluster, cooperative };
  return { shape, stream: read('hStream') };
}

function* hang(): Task {
  for (;;) yield 'polling';
}

/** Adds to a kernel's fault the JavaScript that launched it. */
function* withCaller(task: Task, launchedAt: string | undefined): Task {
  try {
    yield* { [Symbol.iterator]: () => task };
  } catch (error) {
    if (launchedAt && error instanceof Refusal) {
      error.message += `; launched at ${launchedAt}`;
      Object.assign(error.details, { launchedAt });
    }
    throw error;
  }
}

export function launchCalls(machine: Machine): Calls {
  function launch(handle: Handle, asked: Shape, on: Handle, kernelParams: Pointer, extra: Pointer) {
    const caller = machine.earlierCaller ?? currentCaller();
    machine.earlierCaller = undefined;
    const [stream, loaded] = [machine.stream(on), machine.function(handle)];
    const [{ context }, { kernel, module }] = [stream, loaded];
    if (module.context !== context.home) {
      refuse('INVALID_HANDLE', `${kernel.name} was loaded in another context than the stream's`);
    }
    const shape = { ...asked, cluster: asked.cluster ?? kernel.requiredCluster };
    checkShape(loaded, context, shape);
    const params = readParams(kernel, kernelParams, extra);
    const job: Job = { ...shape, machine, context, module, kernel, params };
    machine.enqueue(stream, {
      kind: 'kernel',
      name: `kernel ${kernel.name}`,
      caller,
      onQueued: (streamHandle, byGraph) => machine.launches.add(job, streamHandle, byGraph),
      start(watch) {
        if (!machine.modules.find(module.handle)) {
          refuse('ILLEGAL_ADDRESS', `A graph ran ${kernel.name} after its module was unloaded`);
        }
        return context.device.defects.has('kernels-hang')
          ? hang()
          : withCaller(kernel.run(job, watch?.footprint), caller);
      },
    });
  }

  type Positional = Parameters<NonNullable<Calls['cuLaunchCooperativeKernel']>>;

  const launchPlain =
    (cooperative: boolean) =>
    (...args: [...Positional, extra?: Pointer]) => {
      const [handle, gridX, gridY, gridZ, x, y, z, sharedBytes, stream, params, extra] = args;
      const grid: Dim3 = [gridX, gridY, gridZ];
      const shape: Shape = { grid, block: [x, y, z], sharedBytes, cooperative };
      launch(handle, shape, stream, params, extra ?? null);
    };

  return {
    cuLaunchKernel: launchPlain(false),
    cuLaunchCooperativeKernel: launchPlain(true),
    cuLaunchKernelEx(config, handle, kernelParams, extra) {
      const { shape, stream } = readConfig(config);
      launch(handle, shape, stream, kernelParams, extra);
    },
  };
}
