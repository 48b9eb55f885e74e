import { ArgumentError, toSize } from '@warpline/cuda-core';
import picomatch from 'picomatch';
import { listed, quote, SelectionError } from './errors';
import { inFileOrder } from './formats/header';
import { distanceFromLanguage, stackOf } from './layer-names';
import type { Tensor } from './tensor';
import type { TensorTable } from './tensor-table';

/** Which tensors to select. Those that pass every given test are selected. */
export interface TensorFilter {
  /** Exact names or globs. Each must match something. */
  readonly names?: string | readonly string[];
  /** A run of layers. Tensors that belong to no layer are left out. */
  readonly layers?: {
    /** The first layer to take. */
    readonly first: number;
    /** The last layer to take. */
    readonly last: number;
  };
  /**
   * One of {@link Model.stacks}, such as a vision tower. With `layers`, the default is the language
   * model, unless `names` match only another stack.
   */
  readonly stack?: string;
}

const MAX_BRACE_RANGE = 10_000;

// A tensor's name is not a path: `*` crosses slashes and line breaks, and a leading dot hides nothing.
const GLOB_OPTIONS = {
  bash: true,
  dot: true,
  posix: true,
  windows: false,
  flags: 's',
  expandRange,
};

/** The tensors that pass a filter, once each and in the model's order. */
export function selectTensors(byName: TensorTable, filter: TensorFilter): Tensor[] {
  const { names, layers, stack } = filter;
  let tensors: Tensor[];
  if (names === undefined) {
    tensors = [...byName.all];
  } else {
    const matches = [names].flat().flatMap((pattern) => match(byName, pattern));
    tensors = [...new Set(matches)].sort(inFileOrder);
  }
  if (!layers && stack === undefined) return tensors;
  const qualifier = names === undefined ? '' : 'named ';
  tensors = withinStack(tensors, stack, qualifier);
  return layers ? withinLayers(tensors, layers, qualifier) : tensors;
}

/** The stacks of layers that some tensors are in, the language model's first. */
export function stacksOf(tensors: readonly Tensor[]): string[] {
  const stacks = new Set(tensors.map(({ name }) => stackOf(name)));
  stacks.delete('');
  return [...stacks].sort((a, b) => distanceFromLanguage(a) - distanceFromLanguage(b));
}

function withinStack(tensors: Tensor[], stack: string | undefined, qualifier: string): Tensor[] {
  const stacks = stacksOf(tensors);
  if (stack !== undefined && !stacks.includes(stack)) {
    const hint = stacks.length > 0 ? `The stacks are ${listed(stacks)}` : 'None is in any layer';
    const message = `No ${qualifier}tensor is in the stack ${quote(String(stack))}. ${hint}`;
    throw new SelectionError('NO_MATCH', String(stack), message);
  }
  const isNearest = (one: string) => distanceFromLanguage(one) === distanceFromLanguage(stacks[0]);
  const chosen = new Set(stack === undefined ? stacks.filter(isNearest) : [stack]);
  return tensors.filter(({ name }) => chosen.has(stackOf(name)));
}

/** The error for a name or pattern that finds nothing. It shows what names look like. */
export function noMatch(byName: TensorTable, pattern: string, advice = ''): SelectionError {
  const example = byName.all.at(0)?.name;
  const hint =
    example === undefined ? 'The model has none' : `The model has names such as ${quote(example)}`;
  return new SelectionError(
    'NO_MATCH',
    pattern,
    `No tensor matches ${quote(pattern)}${advice}. ${hint}`,
  );
}

function match(byName: TensorTable, pattern: string): Tensor[] {
  const exact = byName.get(pattern);
  if (exact) return [exact];
  const glob = compile(pattern);
  const matches = byName.all.filter(({ name }) => glob.test(name));
  if (matches.length === 0) throw noMatch(byName, pattern);
  return matches;
}

function compile(pattern: string): RegExp {
  try {
    return picomatch.makeRe(pattern, GLOB_OPTIONS);
  } catch (error) {
    const message = `${quote(String(pattern))} is not a valid pattern: ${(error as Error).message}`;
    throw new ArgumentError('INVALID_ARGUMENT', message, pattern);
  }
}

/** picomatch's own `{8..12}` is a character class, which is wrong past 9. */
function expandRange(from: string, to: string): string {
  const length = Number(to) - Number(from) + 1;
  if (!(length > 0 && length <= MAX_BRACE_RANGE)) {
    throw new RangeError(`a range must rise through at most ${MAX_BRACE_RANGE} numbers`);
  }
  return `(?:${Array.from({ length }, (_, step) => Number(from) + step).join('|')})`;
}

function withinLayers(
  tensors: Tensor[],
  { first, last }: NonNullable<TensorFilter['layers']>,
  qualifier: string,
): Tensor[] {
  if (toSize(first, 'The first layer') > toSize(last, 'The last layer', Infinity)) {
    const message = `The first layer, ${first}, is after the last, ${last}`;
    throw new ArgumentError('INVALID_ARGUMENT', message, first, last);
  }
  const within = tensors.filter(({ layer = -1 }) => layer >= first && layer <= last);
  if (within.length > 0) return within;
  const highest = tensors.reduce((most, { layer = -1 }) => Math.max(most, layer), -1);
  const hint = highest < 0 ? 'None is in any layer' : `The highest layer is ${highest}`;
  const query = `${first}-${last}`;
  throw new SelectionError(
    'NO_MATCH',
    query,
    `No ${qualifier}tensor is in layers ${query}. ${hint}`,
  );
}
