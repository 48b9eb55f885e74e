/**
 * Collectives, sends and receives between GPUs of one process or of many hosts, through NCCL. Start from
 * {@link joinCommunicator} or {@link openCommunicators}.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />

// First, for the `require` that it gives an ES module bundle.
import '@warpline/cuda-core';

export { grouped } from './batch';
export type {
  Communicator,
  Reducible,
  ReduceOptions,
  Reduction,
  ReductionOptions,
} from './communicator';
export { CommunicatorError } from './communicator-error';
export {
  type GatheredModel,
  gatherModel,
  type GatherModelOptions,
  type ModelLayout,
  type ModelRange,
  type NamedRange,
} from './gather-model';
export {
  type CommunicatorOptions,
  createCommunicatorId,
  joinCommunicator,
  type JoinOptions,
  openCommunicators,
} from './join';
