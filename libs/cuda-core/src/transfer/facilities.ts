import type { Runtime } from '../engine/runtime';
import { StagingRing } from './staging-ring';
import { ThreadPool } from './thread-pool';

/** What all transfers on one driver share. */
export interface Facilities {
  readonly ring: StagingRing;
  /** Files have threads of their own, so that a slow disk holds up no copy of memory. */
  readonly fileThreads: ThreadPool;
  readonly memoryThreads: ThreadPool;
}

const all = new WeakMap<Runtime, Facilities>();

export function facilitiesOf(runtime: Runtime): Facilities {
  let facilities = all.get(runtime);
  if (!facilities) {
    facilities = {
      ring: new StagingRing(),
      fileThreads: new ThreadPool(runtime.poller),
      memoryThreads: new ThreadPool(runtime.poller),
    };
    all.set(runtime, facilities);
  }
  return facilities;
}
