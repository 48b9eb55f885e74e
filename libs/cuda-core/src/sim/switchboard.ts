import type { Status } from '../driver/abi';
import { CUresult } from '../driver/generated/enums';
import type { FailureReport } from '../base/errors';
import type { Machine } from './machine';
import { Refusal } from './refusal';

/** A call that has returned. */
export interface CallRecord {
  /** The function, such as `cuMemAlloc`. */
  readonly name: string;
  /** Its arguments. */
  readonly args: readonly unknown[];
  /** What it returned. */
  readonly result: Status;
  /** Whether it had to wait for queued work. */
  readonly blocked: boolean;
}

/** A failure that has been arranged. */
export interface Injection {
  /** The function that was made to fail, once one has been. */
  readonly failed: string | undefined;
  /** Calls it off, if it has not happened yet. */
  cancel(): void;
}

/** Decides of each call whether to fail it, and with what. */
type Trigger = (name: string) => Status | undefined;

const KEPT_BLOCKED_CALLS = 1000;

/** What every call passes through: injected failures on the way in, and records on the way out. */
export class Switchboard {
  readonly listeners = new Set<(call: CallRecord) => void>();
  readonly blockedCalls: string[] = [];
  lastFailure: FailureReport | undefined;
  private readonly injections = new Map<Trigger, { failed: string | undefined }>();

  constructor(private readonly machine: Machine) {}

  inject(trigger: Trigger): Injection {
    const cancel = () => void this.injections.delete(trigger);
    const injection = { failed: undefined, cancel };
    this.injections.set(trigger, injection);
    return injection;
  }

  /** Makes a function of the ABI from a body that throws a `Refusal` to fail. */
  connect<Args extends unknown[]>(
    name: string,
    body: (...args: Args) => Status | void,
    translate = (result: Status) => result,
  ) {
    return (...args: Args): Status => {
      // As in a stream callback on hardware, work may not call the driver that is running it.
      if (this.machine.scheduler.working) return translate(CUresult.CUDA_ERROR_NOT_PERMITTED);
      this.machine.blocked = false;
      let result = this.injected(name);
      try {
        result ??= body(...args) ?? 0;
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        this.lastFailure = { message: error.message, details: error.details };
        result = translate(error.result);
      }
      const blocked = this.machine.blocked as boolean;
      if (blocked && this.blockedCalls.push(name) > KEPT_BLOCKED_CALLS) this.blockedCalls.shift();
      for (const listener of this.listeners) listener({ name, args, result, blocked });
      return result;
    };
  }

  private injected(name: string): Status | undefined {
    for (const [trigger, injection] of this.injections) {
      const result = trigger(name);
      if (result === undefined) continue;
      this.injections.delete(trigger);
      injection.failed = name;
      this.lastFailure = { message: 'A test asked for this failure', details: { injected: true } };
      return result;
    }
    return undefined;
  }
}
