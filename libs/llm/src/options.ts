import { checkOptions as checkKeys, invalidArgument } from '@warpline/cuda-core';
import { isRecord } from './model/settings';

/** What an option must be: in words, and as a test. */
export type Rule = readonly [expected: string, passes: (value: never) => boolean];

const KINDS = {
  boolean: ['true or false', (value: unknown) => typeof value === 'boolean'],
  string: ['a string', (value: unknown) => typeof value === 'string'],
  function: ['a function', (value: unknown) => typeof value === 'function'],
  list: ['a list', Array.isArray],
  object: ['an object', isRecord],
  signal: ['an AbortSignal', (value: AbortSignal) => typeof value?.addEventListener === 'function'],
} as const satisfies Record<string, Rule>;

/** A rule, or the name of a common one, for each option. */
export type Rules = Readonly<Record<string, Rule | keyof typeof KINDS>>;

/** The options that go to a chat template. */
export const TEMPLATE_RULES: Rules = { tools: 'list', variables: 'object' };

/** A whole number within limits. */
export function whole(least: number, most = Number.MAX_SAFE_INTEGER): Rule {
  const range = most < Number.MAX_SAFE_INTEGER ? `to ${most}` : 'up';
  const passes = (value: number) => Number.isInteger(value) && value >= least && value <= most;
  return [`a whole number from ${least} ${range}`, passes];
}

/** A number within limits. */
export function between(least: number, most: number): Rule {
  const passes = (value: number) => typeof value === 'number' && value >= least && value <= most;
  return [`a number from ${least} to ${most}`, passes];
}

/** Checks options. One that is not known is refused, since `max_tokens` would else go unnoticed. */
export function checkOptions(options: object, rules: Rules): void {
  for (const [name, value] of Object.entries(checkKeys(options, Object.keys(rules) as never[]))) {
    const rule = rules[name];
    const [expected, passes] = typeof rule === 'string' ? KINDS[rule] : rule;
    if (value !== undefined && !passes(value as never))
      throw invalidArgument(name, expected, value);
  }
}
