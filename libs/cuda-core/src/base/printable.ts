import { inspect } from 'node:util';

/**
 * Makes a class's instances print and serialise as a summary. Their fields lead to the whole driver,
 * which would bury a log line, and make `JSON.stringify` throw on any error that holds one.
 */
export function printAs<T extends object>(
  type: { readonly prototype: T },
  summary: (value: T) => object,
): void {
  function toJSON(this: T) {
    return summary(this);
  }
  function print(this: T, depth: number, options: object) {
    const fields = inspect(summary(this), { ...options, depth: Math.max(0, depth) });
    return `${this.constructor.name} ${fields}`;
  }
  const method = { writable: true, configurable: true };
  Object.defineProperties(type.prototype, {
    toJSON: { ...method, value: toJSON },
    [inspect.custom]: { ...method, value: print },
  });
}
