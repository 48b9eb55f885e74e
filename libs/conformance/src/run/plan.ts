import { type Cuda, type Device, openCuda, UnavailableError } from '@warpline/cuda-core';
import { type Case, demand, type Suite } from '../case/suite';
import { describeMachine, type Machine, type Verdict } from '../report/report';
import { explain } from './explain';
import type { Settings } from './settings';

/** One case on one device or pair. */
export interface Job {
  /** The result's id. */
  readonly id: string;
  readonly source: string;
  readonly suite: string;
  readonly caseId: string;
  readonly name: string;
  readonly devices: readonly number[];
  /** Set when it needs a process of its own. A variable that must be unset is null. */
  readonly environment?: Record<string, string | null>;
  /** Set when it is known without running it. */
  readonly verdict?: Verdict;
}

export interface Plan {
  readonly machine: Machine;
  /** How many devices there are, chosen or not. */
  readonly deviceCount: number;
  readonly jobs: readonly Job[];
}

export interface SourcedSuite {
  readonly source: string;
  readonly suite: Suite;
}

type Placement = Pick<Job, 'devices' | 'verdict'> & { readonly suffix: string };

const skipped = (reason: string): Verdict => ({ status: 'skipped', reason, seconds: 0 });

function verdictOnNeeds(each: Case, devices: readonly Device[], cuda: Cuda): Verdict | undefined {
  try {
    for (const need of each.needs ?? []) {
      const missing = need(devices, cuda);
      // An async need's promise would otherwise pass for a reason, and skip the case for ever.
      demand(
        !missing || typeof missing === 'string',
        "A need's answer",
        'text or undefined',
        missing,
      );
      if (missing) return skipped(missing);
    }
    return undefined;
  } catch (error) {
    // A device that cannot even be asked is broken, not lacking.
    return { status: 'failed', reason: explain(error), seconds: 0 };
  }
}

function place(each: Case, chosen: readonly Device[], cuda: Cuda): Placement[] {
  const on = (devices: readonly Device[]): Placement => {
    const ordinals = devices.map(({ ordinal }) => ordinal);
    const verdict = verdictOnNeeds(each, devices, cuda);
    return { devices: ordinals, suffix: `@${ordinals.join('-')}`, verdict };
  };
  if (each.simulator) return [{ devices: [], suffix: '' }];
  if (each.on === 'machine') return [{ ...on(chosen), suffix: '' }];
  if (each.on !== 'pair') return chosen.map((device) => on([device]));
  if (chosen.length === 1) {
    const verdict = skipped('needs two devices, and the run has one');
    return [{ devices: [chosen[0].ordinal], suffix: '', verdict }];
  }
  return chosen.flatMap((a) => chosen.filter((b) => b !== a).map((b) => on([a, b])));
}

function environmentOf({ environment, faults }: Case): Job['environment'] {
  if (!environment) return faults ? {} : undefined;
  return Object.fromEntries(Object.entries(environment).map(([k, value]) => [k, value ?? null]));
}

function open(settings: Settings): Cuda | UnavailableError {
  try {
    return openCuda(settings);
  } catch (error) {
    if (error instanceof UnavailableError) return error;
    throw error;
  }
}

/** Looks at the machine, and decides what runs where and what is skipped. */
export function plan(settings: Settings, suites: readonly SourcedSuite[]): Plan {
  const { backend, seed } = settings;
  const jobsOf = (placementsOf: (each: Case) => Placement[]): Job[] =>
    suites.flatMap(({ source, suite }) =>
      suite.cases
        .filter(({ simulator }) => !simulator || backend === 'sim')
        .flatMap((each) =>
          placementsOf(each).map(({ suffix, ...placement }) => ({
            id: `${suite.name}/${each.id}${suffix}`,
            source,
            suite: suite.name,
            caseId: each.id,
            name: each.name,
            environment: environmentOf(each),
            ...placement,
          })),
        ),
    );

  const cuda = open(settings);
  if (cuda instanceof UnavailableError) {
    const { code, message, tried } = cuda;
    const verdict = skipped(`needs a driver and a device. ${message}`);
    return {
      machine: { backend, seed, devices: [], unavailable: { code, message, tried } },
      deviceCount: 0,
      jobs: jobsOf(() => [{ devices: [], suffix: '', verdict }]),
    };
  }
  const chosen = settings.devices?.map((ordinal) => cuda.device(ordinal)) ?? cuda.devices;
  return {
    machine: describeMachine(cuda, chosen, seed),
    deviceCount: cuda.devices.length,
    jobs: jobsOf((each) => place(each, chosen, cuda)),
  };
}
