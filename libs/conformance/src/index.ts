/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Proves that a machine's CUDA stack works. Start from {@link runConformance} or {@link diagnose}.
 *
 * @packageDocumentation
 */

export { type Reporter, runConformance, type RunOptions } from './run/run';
export type { BackendOptions, CaseOptions } from './run/settings';
export { SuiteError } from './run/suite-source';
export { builtInSuites } from './suites';

export type {
  CaseResult,
  Counts,
  DeviceIdentity,
  Machine,
  Report,
  Status,
  SuiteResult,
} from './report/report';
export { junitXml } from './report/junit';
export { summaryText, terminalReporter } from './report/terminal';

export { type Case, defineSuite, onPairsAndContexts, type Scope, type Suite } from './case/suite';
export { type Need, type Needs, needs } from './case/needs';
export type { Random } from './case/random';
export type { Rig } from './case/rig';
export {
  check,
  checkClose,
  checkEqual,
  CheckError,
  checkThrows,
  type Subject,
  type Tolerance,
} from './case/checks';

export { diagnose } from './doctor/diagnose';
export type {
  DeviceFacts,
  Diagnosis,
  Feature,
  Finding,
  FoundLibrary,
  PeerLink,
} from './doctor/diagnosis';
