import type { Suite } from '../case/suite';
import { atomics } from './atomics';
import { barriersAndScans } from './barriers-and-scans';
import { boundsAndStrides } from './bounds-and-strides';
import { collectives } from './collectives';
import { contextIsolation } from './context-isolation';
import { crossBlock } from './cross-block';
import { determinism } from './determinism';
import { errors } from './errors';
import { floatingPoint } from './floating-point';
import { globalMemory } from './global-memory';
import { graphs } from './graphs';
import { greenContexts } from './green-contexts';
import { integerLimits } from './integer-limits';
import { kernelLifecycle } from './kernel-lifecycle';
import { largeMemory } from './large-memory';
import { launchGeometry } from './launch-geometry';
import { localMemory } from './local-memory';
import { managedMemory } from './managed-memory';
import { memoryPattern } from './memory-pattern';
import { peerCopies } from './peer-copies';
import { rangeCache } from './range-cache';
import { sharedMemory } from './shared-memory';
import { sharing } from './sharing';
import { streamOrdering } from './stream-ordering';
import { toolchain } from './toolchain';
import { transfers } from './transfers';
import { virtualMemory } from './virtual-memory';
import { warps } from './warps';

/** The suites that come with Warpline, in the order that they run. More may be added. */
export const builtInSuites: readonly Suite[] = [
  toolchain,
  kernelLifecycle,
  contextIsolation,
  managedMemory,
  rangeCache,
  virtualMemory,
  sharing,
  launchGeometry,
  boundsAndStrides,
  globalMemory,
  largeMemory,
  sharedMemory,
  localMemory,
  barriersAndScans,
  warps,
  crossBlock,
  atomics,
  floatingPoint,
  integerLimits,
  determinism,
  transfers,
  streamOrdering,
  graphs,
  greenContexts,
  peerCopies,
  collectives,
  errors,
  memoryPattern,
];
