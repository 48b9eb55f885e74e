import { AsyncLocalStorage } from 'node:async_hooks';
import { types } from 'node:util';
import { invalid } from '../checks';
import type { Hold } from './hold';

interface Scope {
  readonly holds: Hold[];
  readonly parent: Scope | undefined;
  open: boolean;
}

/** It follows `await`, so that scopes that are open at once do not take each other's arrays. */
const current = new AsyncLocalStorage<Scope>();

/** The innermost scope that is still open. A callback may outlive the one that it was made in. */
export function openScope(scope = current.getStore()): Scope | undefined {
  while (scope && !scope.open) scope = scope.parent;
  return scope;
}

/**
 * Runs `work`, and releases what it made once the promises among the `parts` of its result have settled.
 * The holds that `kept` finds go to the enclosing scope.
 */
export function inScope<T>(
  work: () => T,
  kept: (result: unknown) => Hold[],
  parts: (result: unknown) => unknown[] = () => [],
): T {
  if (typeof work !== 'function') throw invalid('The work of a scope', 'a function', work);
  const scope: Scope = { holds: [], parent: openScope(), open: true };
  const { holds } = scope;
  const close = <R>(result: R): R => {
    scope.open = false;
    for (const hold of kept(result)) if (hold.scope === holds) hold.moveTo(openScope(scope)?.holds);
    while (holds.length > 0) holds[holds.length - 1].release();
    return result;
  };
  const settle = <R>(result: R): R => {
    const promises = parts(result).filter(types.isPromise);
    if (promises.length === 0) return close(result);
    void Promise.allSettled(promises).then((outcomes) => close([result, outcomes]));
    return result;
  };
  const fail = (error: unknown): never => {
    close(undefined);
    throw error;
  };
  try {
    const result = current.run(scope, work);
    return types.isPromise(result) ? (result.then(settle, fail) as T) : settle(result);
  } catch (error) {
    return fail(error);
  }
}
