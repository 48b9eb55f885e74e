import type { Handle, Integer64, Pointer } from '../../driver/abi';
import { CUfunction_attribute as Attribute } from '../../driver/generated/enums';
import type { KernelFunction } from '../code/module';
import { bestBlock, blocksPerSm, maxDynamicSharedBytes, maxThreads } from '../code/occupancy';
import type { Machine } from '../machine';
import { isNull, staticText, write32, write64 } from '../pointers';
import { notSimulated, refuse } from '../refusal';
import type { Calls } from './calls';

function attributeOf(loaded: KernelFunction, attribute: number): number {
  const { kernel, module, attributes, registers } = loaded;
  const { target, variables } = module.program.code;
  const { architecture } = module.context.device;
  const constants = variables.filter(({ space }) => space === 'const');
  const [width, height, depth] = kernel.requiredCluster ?? [0, 0, 0];
  const values: Partial<Record<number, number>> = {
    [Attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK]: maxThreads(loaded),
    [Attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES]: kernel.sharedBytes,
    [Attribute.CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES]: constants.reduce((n, { size }) => n + size, 0),
    [Attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES]: kernel.localBytes,
    [Attribute.CU_FUNC_ATTRIBUTE_NUM_REGS]: registers,
    [Attribute.CU_FUNC_ATTRIBUTE_PTX_VERSION]: target ? parseInt(target.slice(3)) : architecture,
    [Attribute.CU_FUNC_ATTRIBUTE_BINARY_VERSION]: architecture,
    [Attribute.CU_FUNC_ATTRIBUTE_CACHE_MODE_CA]: 0,
    [Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES]: maxDynamicSharedBytes(loaded),
    [Attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT]: -1,
    [Attribute.CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET]: kernel.explicitCluster ? 1 : 0,
    [Attribute.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH]: width,
    [Attribute.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT]: height,
    [Attribute.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH]: depth,
    [Attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED]: 0,
    [Attribute.CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE]: 0,
  };
  const value = attributes.get(attribute) ?? values[attribute];
  return value ?? refuse('INVALID_VALUE', `There is no function attribute ${attribute}`);
}

function rangeOf({ kernel, module }: KernelFunction, attribute: number): [number, number] {
  const optIn = module.context.device.attribute('MAX_SHARED_MEMORY_PER_BLOCK_OPTIN');
  switch (attribute) {
    case Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return [0, optIn - kernel.sharedBytes];
    case Attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return [-1, 100];
    case Attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      return [0, 1];
    case Attribute.CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      return [0, 2];
    case Attribute.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case Attribute.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case Attribute.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      return notSimulated('setting a required cluster size: give it at launch');
    default:
      return refuse('INVALID_VALUE', `Function attribute ${attribute} cannot be set`);
  }
}

export function functionCalls(machine: Machine): Calls {
  function activeBlocks(blocks: Pointer, handle: Handle, threads: number, shared: Integer64): void {
    machine.current();
    if (threads <= 0) refuse('INVALID_VALUE', `A block cannot have ${threads} threads`);
    write32(blocks, blocksPerSm(machine.function(handle), threads, Number(shared)));
  }

  const potentialBlock: Calls['cuOccupancyMaxPotentialBlockSize'] = (...args) => {
    const [grid, block, handle, sharedCallback, shared, limit] = args;
    const { smIds } = machine.current();
    if (!isNull(sharedCallback)) notSimulated('a callback for the size of shared memory');
    if (limit < 0) refuse('INVALID_VALUE', `A block cannot be limited to ${limit} threads`);
    const { threads, blocks } = bestBlock(machine.function(handle), Number(shared), limit);
    write32(grid, blocks * smIds.length);
    write32(block, threads);
  };

  return {
    cuFuncGetAttribute: (value, attribute, handle) =>
      write32(value, attributeOf(machine.function(handle), attribute)),
    cuFuncSetAttribute(handle, attribute, value) {
      const loaded = machine.function(handle);
      const [min, max] = rangeOf(loaded, attribute);
      if (value < min || value > max) refuse('INVALID_VALUE', `${value} is not in ${min}..${max}`);
      loaded.attributes.set(attribute, value);
    },
    // Both are hints about things that the simulator does not have.
    cuFuncSetCacheConfig: (handle) => void machine.function(handle),
    cuFuncLoad: (handle) => void machine.function(handle),
    cuFuncGetName: (name, handle) =>
      write64(name, staticText(machine.function(handle).kernel.name)),
    cuFuncGetModule: (module, handle) => write64(module, machine.function(handle).module.handle),
    cuFuncGetParamInfo(handle, index, offset, size) {
      const { name, params } = machine.function(handle).kernel;
      const parameter =
        params[Number(index)] ?? refuse('INVALID_VALUE', `${name} has ${params.length} parameters`);
      write64(offset, parameter.offset);
      if (!isNull(size)) write64(size, parameter.size);
    },
    cuOccupancyMaxActiveBlocksPerMultiprocessor: activeBlocks,
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags: activeBlocks,
    cuOccupancyMaxPotentialBlockSize: potentialBlock,
  };
}
