import type { Definition, Variable } from './ast';

const MAX_INDEX_DIGITS = 10;

/** The names declared in a module, a function or a pair of braces. */
export class Scope {
  readonly definitions = new Map<string, Definition>();
  /** Declarations such as `%r<8>`, which are never expanded, because the count may be huge. */
  readonly ranges = new Map<string, Variable>();
  private found: Map<string, Variable> | undefined;

  constructor(readonly parent?: Scope) {}

  find(name: string): Definition | undefined {
    return this.definitions.get(name) ?? this.findInRange(name) ?? this.parent?.find(name);
  }

  private findInRange(name: string): Variable | undefined {
    if (this.ranges.size === 0) return undefined;
    const known = this.found?.get(name);
    if (known) return known;
    for (let digits = 1; digits <= MAX_INDEX_DIGITS && digits < name.length; digits++) {
      const index = name.slice(-digits);
      if (index[0] < '0' || index[0] > '9') break;
      const range = this.ranges.get(name.slice(0, -digits));
      if (!range || !(+index < (range.count ?? 0))) continue;
      (this.found ??= new Map()).set(name, range);
      return range;
    }
    return undefined;
  }
}
