/**
 * A simulated CUDA driver that runs PTX on the CPU.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />

import '../base/bundled-require';

export type { LaunchArgument, LaunchDescription, LaunchRecord } from './code/launch-log';
export type {
  Latch,
  ScriptedGlobal,
  ScriptedKernel,
  ScriptedLaunch,
  ScriptedModule,
} from './code/scripted';
export { type Defect, type DefectName, DEFECTS } from './defects';
export { isolateTests } from './isolate-tests';
export type { LiveResources } from './live-resources';
export type { SimulatedDeviceOptions, SimulatorCheck, SimulatorOptions } from './options';
export type { ProfileName } from './profiles';
export { resetSharedSimulator, sharedSimulator } from './shared-simulator';
export { type InjectedResult, type SimulatedDriver, simulatedDriver } from './simulated-driver';
export type { CallRecord, Injection } from './switchboard';
