import { types } from 'node:util';
import { refusal } from './checks';
import { NDArray, runWith, toArrayArgument } from './ndarray';
import * as operations from './operations';
import { takesScalars } from './operations/apply';

/** `list.map(np.exp)` passes each element's index and the list too. */
const isFromMap = ([x, index, list]: unknown[]) =>
  Array.isArray(list) && list[index as number] === x;

/** Makes each operation a function of `namespace`, and a method of arrays. */
export function defineMethods(namespace: object): void {
  for (const [name, operation] of Object.entries(operations) as [
    string,
    (...args: unknown[]) => unknown,
  ][]) {
    // One that waits calls `run` itself, for each stretch between its waits.
    const waits = types.isAsyncFunction(operation);
    const most = name === 'slice' ? Infinity : operation.length;
    const call = (args: unknown[]) => {
      if (args.length > most && !isFromMap(args)) {
        throw refusal(
          `${name} was given ${args.length} arguments, counting the array, and takes at most ${most}`,
        );
      }
      return waits ? operation(...args) : runWith(operation, args);
    };
    const takesList = name === 'concat' || name === 'stack';
    const define = (on: object, value: unknown) =>
      Object.defineProperty(on, name, { value, writable: true, configurable: true });
    define(namespace, (...args: NDArray[]) => {
      if (!takesList && !takesScalars.has(operation)) toArrayArgument(args[0]);
      return call(args);
    });
    if (takesList) continue;
    define(NDArray.prototype, function (this: NDArray, ...rest: unknown[]) {
      return call([this, ...rest]);
    });
  }
}
