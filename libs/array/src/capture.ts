import { types } from 'node:util';
import { type Graph, StateError } from '@warpline/cuda-core';
import { invalid, refusal } from './checks';
import type { Engine } from './engine/engine';
import type { Doubt } from './engine/index-checks';
import { inScope } from './engine/scopes';
import { write } from './fusion/evaluate';
import { Node } from './fusion/node';
import { engineOf, isPlain, NDArray, run, toArrayArgument } from './ndarray';
import { allocate, copyOf, memoryOf, storageOf } from './operations/dense';
import { evaluate } from './operations/reading';
import { sameShape } from './shape';

/** What a captured function may return: an array, or a list or an object of them. */
export type Results = NDArray | readonly NDArray[] | { readonly [name: string]: NDArray };

/** A function of arrays whose kernels are queued with one call. It holds their memory until disposed. */
export interface Captured<Inputs extends readonly NDArray[], Output> extends Disposable {
  /** Replays it, on arrays of the shapes and dtypes that it was captured with. The results are new arrays. */
  (...inputs: Inputs): Output;
  /** Frees the graph and its memory. */
  dispose(): void;
}

function mapResults<T>(results: T, change: (x: NDArray) => NDArray): T {
  const each = (x: unknown) => {
    if (x instanceof NDArray) return change(x);
    throw invalid(
      'What a captured function returns',
      'an array, or a list or object of them',
      results,
    );
  };
  if (Array.isArray(results)) return results.map(each) as T;
  if (!isPlain(results)) return each(results) as T;
  return Object.fromEntries(Object.entries(results).map(([name, x]) => [name, each(x)])) as T;
}

export function capture<Inputs extends readonly NDArray[], Output>(
  engine: Engine,
  work: (...inputs: Inputs) => Output,
  examples: Inputs,
): Captured<Inputs, Output> {
  const { stream, checks } = engine;
  if (engine.lastUncaptured !== undefined)
    throw new StateError('INVALID_STATE', 'Captures cannot be nested');
  if (typeof work !== 'function' || types.isAsyncFunction(work)) {
    throw invalid('What is captured', 'a synchronous function', work);
  }
  const own: NDArray[] = [];
  let graph: Graph | undefined;
  const dispose = () => [graph, ...own].forEach((resource) => resource?.dispose());
  const keep = (make: () => NDArray) => {
    const x = run(make);
    x.hold.moveTo(undefined);
    own.push(x);
    return x;
  };
  const doubts = new Set<Doubt>();
  try {
    const status = keep(() => allocate(engine, 'int64', [2]));
    const recording = { slot: memoryOf<'i64'>(status), doubts, used: false };
    const inputs = examples.map((x) => {
      engineOf(status, toArrayArgument(x, 'Each argument'));
      const input = keep(() => evaluate(copyOf(x)));
      storageOf(input).doubt = undefined;
      return input;
    });
    // Aliases, so that the function may dispose its arguments or write to them.
    const call = () =>
      work(...(inputs.map((x) => run(() => new NDArray(engine, x.node))) as unknown as Inputs));
    let outputs: Output;
    // Kernels cannot be loaded during a capture, so it runs once before.
    engine.lastUncaptured = Node.made;
    inScope(
      () => mapResults(call(), (x) => run(evaluate, x)),
      () => [],
    );
    engine.lastUncaptured = Node.made;
    checks.graph = recording;
    graph = stream.capture(() => {
      const finish = (x: NDArray) => keep(() => new NDArray(engine, evaluate(x).node));
      inScope(
        () => (outputs = mapResults(call(), finish)),
        () => [],
      );
    });

    const replay = (...given: NDArray[]): Output => {
      if (given.length !== inputs.length)
        throw refusal(`It was captured with ${inputs.length} arguments, not ${given.length}`);
      let doubt: Doubt | undefined;
      inputs.forEach((input, i) => {
        const x = toArrayArgument(given[i], 'Each argument');
        if (x.dtype !== input.dtype || !sameShape(x.shape, input.shape)) {
          throw refusal(`Argument ${i + 1} was captured as ${input}, and cannot be ${x}`, x);
        }
        storageOf(input).doubt = undefined;
        write(engineOf(input, x), x.node, storageOf(input), input.node);
        doubt = checks.join(doubt, storageOf(input).doubt);
      });
      for (const other of doubts) doubt = checks.join(doubt, other);
      if (recording.used) recording.slot.fill(0, { stream });
      graph?.replay();
      engine.launched();
      if (recording.used) {
        const [slot, opened] = checks.open(doubt);
        slot.copyFrom(recording.slot, { stream });
        doubt = opened;
      }
      return mapResults(outputs, (output) => {
        const result = evaluate(copyOf(output));
        storageOf(result).doubt = doubt;
        return result;
      });
    };
    const captured = (...given: Inputs) => (graph?.disposed ? disposed() : run(replay, ...given));
    return Object.assign(captured, { dispose, [Symbol.dispose]: dispose });
  } catch (error) {
    dispose();
    throw error;
  } finally {
    engine.lastUncaptured = undefined;
    checks.graph = undefined;
  }
}

function disposed(): never {
  throw new StateError('DISPOSED', 'The captured function has been disposed');
}
