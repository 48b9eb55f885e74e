import type { Runtime } from '../engine/runtime';
import type { FileReader } from './file-reader';
import { HostCopier } from './host-copier';
import { StagingRing } from './staging-ring';

/** What all transfers on one driver share. */
export interface Facilities {
  readonly ring: StagingRing;
  readonly hostCopier: HostCopier;
  fileReader?: FileReader;
}

const all = new WeakMap<Runtime, Facilities>();

export function facilitiesOf(runtime: Runtime): Facilities {
  let facilities = all.get(runtime);
  if (!facilities) {
    facilities = { ring: new StagingRing(), hostCopier: new HostCopier(runtime.poller) };
    all.set(runtime, facilities);
  }
  return facilities;
}
