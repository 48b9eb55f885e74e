import {
  type Context,
  type Module,
  type ModuleImage,
  openCuda,
  UnsupportedError,
} from '@warpline/cuda-core';
import type { Driver } from '@warpline/cuda-core/driver';
import type { SimulatedDriver } from '@warpline/cuda-core/sim';
import { performance } from 'node:perf_hooks';
import type { Random } from '../case/random';
import type { Rig } from '../case/rig';
import { ResourceWatch } from './resource-watch';

/** A rig, and what the runner needs to clear it away. */
export interface OpenRig {
  readonly rig: Rig;
  /** What the case has handed over, oldest first. */
  readonly owned: Disposable[];
  readonly contexts: Context[];
  readonly watch: ResourceWatch;
  bandwidth?: number;
}

/** `ordinals` are the devices under test; the peer is on the second if `isPair`. */
export function openRig(
  driver: Driver,
  ordinals: readonly number[],
  isPair: boolean,
  random: Random,
): OpenRig {
  const modules = new Map<Context, Map<ModuleImage, Module>>();
  let context: Context | undefined;
  let peer: Context | undefined;

  const adopt = (opened: Context) => {
    open.contexts.push(opened);
    return open.watch.watch(opened);
  };

  const rig: Rig = {
    driver,
    random,
    get simulator() {
      if (driver.backend === 'sim') return driver as SimulatedDriver;
      throw new UnsupportedError('simulator', 'This case uses the simulator, but is on hardware');
    },
    get cuda() {
      return openCuda({ driver });
    },
    get devices() {
      return ordinals.map((ordinal) => rig.cuda.device(ordinal));
    },
    get device() {
      return rig.devices[0];
    },
    get context() {
      return (context ??= adopt(rig.device.primaryContext()));
    },
    get peer() {
      return (peer ??= adopt(
        isPair ? rig.devices[1].primaryContext() : rig.device.createContext(),
      ));
    },
    own(resource) {
      open.owned.push(resource);
      return resource;
    },
    upload: async (source, on = rig.context) => rig.own(await on.upload(source)),
    zeros: (type, length, on = rig.context) => rig.own(on.zeros(type, length)),
    load(image, on = rig.context) {
      const loaded = modules.get(on) ?? new Map<ModuleImage, Module>();
      const module = loaded.get(image) ?? rig.own(on.loadModule(image));
      modules.set(on, loaded.set(image, module));
      return module;
    },
    async measureBandwidth(bytes, transfer) {
      const start = performance.now();
      await transfer();
      const rate = Math.round((bytes * 1000) / (performance.now() - start));
      open.bandwidth = Math.max(open.bandwidth ?? 0, rate);
    },
  };
  const open: OpenRig = { rig, owned: [], contexts: [], watch: new ResourceWatch() };
  return open;
}
