import { performance } from 'node:perf_hooks';
import { demand } from '../case/suite';
import { type CaseResult, type Machine, type Report, summarise } from '../report/report';
import { builtInSuites } from '../suites';
import type { Plan } from './plan';
import { type CaseOptions, isCount, settingsOf } from './settings';
import { resolveSource } from './suite-source';
import { Supervisor } from './supervisor';

/** Follows a run as it happens. */
export interface Reporter {
  /** Called once the machine has been looked at, with how many results are to come. */
  onStart?(machine: Machine, cases: number): void;
  /** Called as each case ends. */
  onCase?(result: CaseResult): void;
}

/** Options of {@link runConformance}. */
export interface RunOptions extends CaseOptions {
  /** Names of built-in suites, and files that export suites. The default is all built-in ones. */
  readonly suites?: readonly string[];
  /** Adds a case that fails unless the machine has exactly this many devices. */
  readonly expectDevices?: number;
  /** Makes the run fail if any case is skipped. */
  readonly noSkips?: boolean;
  /** Follows the run. See {@link terminalReporter}. */
  readonly reporter?: Reporter;
  /** Stops the run, which then rejects. */
  readonly signal?: AbortSignal;
}

function countDevices({ deviceCount }: Plan, expected: number): CaseResult {
  const counted = deviceCount === expected;
  return {
    id: 'machine/device-count',
    suite: 'machine',
    name: 'The machine has the expected number of devices',
    devices: [],
    status: counted ? 'passed' : 'failed',
    reason: counted ? null : `Expected ${expected} devices, but found ${deviceCount}`,
    seconds: 0,
  };
}

/**
 * Runs suites in child processes, one case at a time. A case that fails, faults, crashes or hangs
 * is reported, and the rest still run. With no driver, every case is skipped and the run is not ok.
 *
 * @throws {@link SuiteError} when a suite cannot be found or loaded, and `UnavailableError` when
 * `devices` names one that is not there.
 */
export async function runConformance(options: RunOptions = {}): Promise<Report> {
  const { suites = builtInSuites.map(({ name }) => name), expectDevices, reporter } = options;
  const areSources = Array.isArray(suites) && suites.every((each) => typeof each === 'string');
  demand(areSources, 'The suites', 'a list of names and files', suites);
  demand(isCount(expectDevices ?? 0), 'The expected devices', 'a whole number', expectDevices);
  const supervisor = new Supervisor(settingsOf(options), options.signal);
  const startedAt = new Date().toISOString();
  const start = performance.now();

  const plan = await supervisor.plan([...new Set(suites.map(resolveSource))]);
  const cases = expectDevices === undefined ? [] : [countDevices(plan, expectDevices)];
  try {
    reporter?.onStart?.(plan.machine, cases.length + plan.jobs.length);
    for (const result of cases) reporter?.onCase?.(result);
    for (const job of plan.jobs) {
      const { id, suite, name, devices } = job;
      const { reason = null, ...verdict } = await supervisor.run(job);
      const result = { id, suite, name, devices, ...verdict, reason };
      cases.push(result);
      reporter?.onCase?.(result);
    }
  } finally {
    await supervisor.close();
  }

  const seconds = (performance.now() - start) / 1000;
  const ranAny = cases.slice(cases.length - plan.jobs.length).some((c) => c.status !== 'skipped');
  const summary = summarise(plan.machine, cases);
  const problem = problemOf(summary, ranAny, options.noSkips ?? false);
  return { ...plan.machine, startedAt, seconds, ok: problem === null, problem, ...summary, cases };
}

function problemOf(
  { failed, skipped }: Pick<Report, 'failed' | 'skipped'>,
  ranAny: boolean,
  noSkips: boolean,
): string | null {
  const cases = (count: number) => (count === 1 ? '1 case' : `${count} cases`);
  if (failed > 0) return `${cases(failed)} failed`;
  if (!ranAny) return 'No case ran';
  return noSkips && skipped > 0 ? `${cases(skipped)} skipped, and skips are not allowed` : null;
}
