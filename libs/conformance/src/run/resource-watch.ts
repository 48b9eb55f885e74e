import { type Context, type Owned, Stream } from '@warpline/cuda-core';

/** The methods of a context that make a resource. The others that do, such as `zeros`, call these. */
const MAKERS = {
  alloc: 'device array',
  allocPinned: 'pinned array',
  allocManaged: 'managed array',
  register: 'registered array',
  createStream: 'stream',
  createEvent: 'event',
  loadModule: 'module',
  compile: 'module',
};

/**
 * Notes what a case makes on the runner's contexts. The driver's ledger cannot see those leaks:
 * closing a context frees what it owns, and until then its own staging looks just the same.
 */
export class ResourceWatch {
  readonly #made: [kind: string, resource: Owned][] = [];

  watch(context: Context): Context {
    for (const [method, kind] of Object.entries(MAKERS)) this.#intercept(context, method, kind);
    this.#intercept(context.stream, 'capture', 'graph');
    return context;
  }

  /** The kinds of which some are still not disposed, and how many. */
  outstanding(): [kind: string, count: number][] {
    const counts = new Map<string, number>();
    for (const [kind, { disposed }] of this.#made) {
      if (!disposed) counts.set(kind, (counts.get(kind) ?? 0) + 1);
    }
    return [...counts];
  }

  #intercept(owner: object, method: string, kind: string): void {
    const make = Reflect.get(owner, method) as (...args: unknown[]) => Owned | Promise<Owned>;
    const note = (resource: Owned) => {
      this.#made.push([kind, resource]);
      if (resource instanceof Stream) this.#intercept(resource, 'capture', 'graph');
      return resource;
    };
    const value = (...args: unknown[]) => {
      const made = make.apply(owner, args);
      return 'then' in made ? made.then(note) : note(made);
    };
    Object.defineProperty(owner, method, { value });
  }
}
