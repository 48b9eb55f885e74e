import { type Context, openCuda } from '@warpline/cuda-core';
import { resolveDriver } from '@warpline/cuda-core/driver';
import { performance } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import { check } from '../case/checks';
import { Random } from '../case/random';
import type { Case } from '../case/suite';
import type { Verdict } from '../report/report';
import { DriverLedger } from './driver-ledger';
import { explain } from './explain';
import { type OpenRig, openRig } from './open-rig';
import type { Job } from './plan';
import type { BackendOptions } from './settings';

/** How long frees may lag behind disposal, since they wait for a device to be idle. */
const SETTLING_MS = 1000;

export interface Execution {
  readonly verdict: Verdict;
  /** Whether a fault or a leak has left the process unfit for another case. */
  readonly spoilt: boolean;
}

function checkNoLeaks(outstanding: [string, number][]): void {
  const list = outstanding.map(([kind, count]) => `${count} × ${kind}`).join(', ');
  check(outstanding.length === 0, `It leaked: ${list}`);
}

/** Runs cases on one driver, in this process. */
export class Executor implements Disposable {
  readonly #ledger: DriverLedger;
  /** Holding each primary context spares every case the time of making it. */
  readonly #held = new Map<number, Context>();

  constructor(
    backend: BackendOptions,
    private readonly seed: number,
  ) {
    this.#ledger = new DriverLedger(resolveDriver(backend));
  }

  /** Opens the job's devices, which is not the case's time to spend. */
  prepare({ devices, environment }: Job): void {
    if (environment) return;
    const cuda = openCuda({ driver: this.#ledger.driver });
    for (const ordinal of devices) {
      if (!this.#held.has(ordinal)) this.#held.set(ordinal, cuda.device(ordinal).primaryContext());
    }
  }

  async execute(each: Case, job: Job): Promise<Execution> {
    if (!each.simulator) return this.#execute(each, job);
    const own = new Executor({ simulator: each.simulator }, this.seed);
    const { devices = 1 } = each.simulator;
    const length = typeof devices === 'number' ? devices : devices.length;
    return own.#execute(each, { ...job, devices: Array.from({ length }, (_, ordinal) => ordinal) });
  }

  [Symbol.dispose](): void {
    for (const context of this.#held.values()) context.dispose();
  }

  async #execute(each: Case, { suite, devices }: Job): Promise<Execution> {
    const random = new Random(this.seed, `${suite}/${each.id}@${devices.join('-')}`);
    const open = openRig(this.#ledger.driver, devices, each.on === 'pair', random);
    const start = performance.now();
    let reason: string | undefined;
    let spoilt = each.faults ?? false;
    this.#ledger.reset();
    try {
      await each.run(open.rig);
    } catch (error) {
      reason = explain(error);
    }
    try {
      if (!each.faults) await this.#clearAway(open);
    } catch (error) {
      reason ??= explain(error);
      spoilt = true;
    }
    const seconds = (performance.now() - start) / 1000;
    const verdict: Verdict =
      reason === undefined
        ? { status: 'passed', seconds, bandwidth: open.bandwidth }
        : { status: 'failed', seconds, reason };
    return { verdict, spoilt };
  }

  /** Throws if the case left a fault or a leak. */
  async #clearAway({ owned, contexts, watch }: OpenRig): Promise<void> {
    for (const resource of owned.toReversed()) resource[Symbol.dispose]();
    const undisposed = watch.outstanding();
    for (const context of [...contexts, ...this.#held.values()]) {
      if (!context.disposed) await context.synchronize();
    }
    for (const context of contexts) await context[Symbol.asyncDispose]();
    checkNoLeaks(undisposed);
    const deadline = performance.now() + SETTLING_MS;
    while (this.#ledger.outstanding().length > 0 && performance.now() < deadline) await delay(2);
    checkNoLeaks(this.#ledger.outstanding());
  }
}
