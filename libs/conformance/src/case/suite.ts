import { ArgumentError } from '@warpline/cuda-core';
import type { SimulatorOptions } from '@warpline/cuda-core/sim';
import { inspect } from 'node:util';
import type { Need } from './needs';
import type { Rig } from './rig';

const SCOPES = ['device', 'pair', 'two-contexts', 'machine'] as const;

/**
 * Where a case runs: on each device, on each ordered pair of devices, on two contexts of each
 * device, or once for the whole machine. More may be added.
 */
export type Scope = 'device' | 'pair' | 'two-contexts' | 'machine';

/** One check of a machine. It passes when `run` returns, and leaves nothing behind. */
export interface Case {
  /** Names it within its suite, in lower-case letters, digits and hyphens. */
  readonly id: string;
  /** What it shows, as a sentence. */
  readonly name: string;
  /** Where it runs. The default is on each device. */
  readonly on?: Scope;
  /** What it cannot run without. It is skipped, with the reason, when one is missing. */
  readonly needs?: readonly Need[];
  /** Gives it a process in which nothing has initialised the driver, with these variables set or unset. */
  readonly environment?: Readonly<Record<string, string | undefined>>;
  /** Says that it faults the device on purpose. It gets a process of its own, and no leak check. */
  readonly faults?: boolean;
  /**
   * Runs it once, on a simulated machine of its own with these options. Since that says nothing about
   * hardware, a run on hardware leaves it out.
   */
  readonly simulator?: SimulatorOptions;
  /** Does the work, and throws to fail. */
  run(rig: Rig): void | Promise<void>;
}

/** Cases that belong together. */
export interface Suite {
  /** Its name, in lower-case letters, digits and hyphens. */
  readonly name: string;
  /** Its cases, in the order that they run. */
  readonly cases: readonly Case[];
}

const NAME_RULE = 'lower-case letters, digits and hyphens';

const isName = (name: unknown) => typeof name === 'string' && /^[a-z\d][a-z\d-]*$/.test(name);

/** @internal Refuses `value` unless `valid`. */
export function demand(valid: boolean, what: string, expected: string, value: unknown): void {
  if (valid) return;
  const shown = inspect(value, { depth: 0, breakLength: Infinity });
  throw new ArgumentError('INVALID_ARGUMENT', `${what} must be ${expected}, not ${shown}`, value);
}

/**
 * Checks and makes a suite. Export it from a file, and give that file to the runner.
 *
 * @example
 * ```ts
 * export default defineSuite('fills', [
 *   {
 *     id: 'zeros',
 *     name: 'New zeroed memory reads as zero',
 *     async run({ zeros }) {
 *       checkEqual(await zeros(u32, 64).download(), new Uint32Array(64));
 *     },
 *   },
 * ]);
 * ```
 */
export function defineSuite(name: string, cases: readonly Case[]): Suite {
  demand(isName(name), "A suite's name", NAME_RULE, name);
  demand(Array.isArray(cases) && cases.length > 0, `The cases of ${name}`, 'a list of some', cases);
  const ids = new Set<string>();
  for (const each of cases) {
    demand(isName(each?.id), `The id of a case of ${name}`, NAME_RULE, each?.id);
    demand(!ids.has(each.id), `The id of each case of ${name}`, 'different', each.id);
    ids.add(each.id);
    const { on = 'device', needs = [] } = each;
    const of = `of ${name}/${each.id}`;
    demand(typeof each.name === 'string', `The name ${of}`, 'a string', each.name);
    demand(typeof each.run === 'function', `The run ${of}`, 'a function', each.run);
    demand(SCOPES.includes(on), `The scope ${of}`, `one of ${SCOPES.join(', ')}`, on);
    const areNeeds = Array.isArray(needs) && needs.every((need) => typeof need === 'function');
    demand(areNeeds, `The needs ${of}`, 'a list of functions', needs);
  }
  return { name, cases };
}

/** A case for each pair of devices, and its form for two contexts, which one GPU can run too. */
export function onPairsAndContexts(both: Omit<Case, 'on'>): Case[] {
  const name = `${both.name} (two contexts on one device)`;
  return [
    { ...both, on: 'pair' },
    { ...both, on: 'two-contexts', id: `${both.id}-two-contexts`, name },
  ];
}
