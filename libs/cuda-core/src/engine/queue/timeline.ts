import { StateError } from '../../base/errors';
import type { ContextState } from '../context/context-state';
import { CUresult } from '../../driver/generated/enums';
import { Fifo } from '../../base/fifo';
import { type Interest, now, type Pollable } from '../poller';
import type { Runtime } from '../runtime';
import { Failures, isHeard } from './failures';
import { Markers } from './markers';
import { crossStreamWait, type Operation, singleStep } from './operation';
import { type Listener, Waiters } from './waiters';

/** The driver blocks a launch once about 1,000 are pending, so the rest wait on the host. */
const MAX_PENDING = 512;
/** Operations between the markers that show how many are still pending. */
const MARK_EVERY = 128;
/** A stream that never answers, such as a wrapped one that its owner destroyed, is given up. */
const MAX_FAILED_POLLS = 8;
const WATCH_MS = 10;
const SPIN_MS = 0.05;
const RESOLVED = Promise.resolve();

const nothing = (): void => undefined;

/** The end of an operation. */
export interface Point {
  readonly timeline: Timeline;
  readonly sequence: number;
}

/** Whether that is known, without asking the driver. */
export const hasEnded = ({ timeline, sequence }: Point): boolean => sequence <= timeline.completed;

/**
 * The order of one stream's work. Each operation takes the next sequence number, and goes straight
 * to the driver unless earlier ones are still on the host. Awaiting, deferred frees and waits
 * between streams all ask the same question: has operation N ended?
 */
export class Timeline implements Pollable {
  issued = 0;
  completed = 0;
  /** False once the stream is disposed. */
  open = true;
  /** Whether a user has the handle, and may queue work behind the timeline's back. */
  exposed = false;
  /** Itself, or null during a capture, which sends `Lifetime.use` down its slow path. */
  identity: Timeline | null = this;
  readonly runtime: Runtime;
  readonly markers: Markers;
  readonly failures = new Failures();
  /** An operation to mark the end of if another follows it, where nobody waits for it yet. */
  markAfter = 0;
  /** Operations that may go to the driver with no further check. */
  #credit = 0;
  #polling = false;
  #failedPolls = 0;
  #prefix = { of: 0, points: [] as Point[] };
  #ifRefused = { of: 0, undos: [] as (() => void)[] };
  #lastAwaited = 0;
  #lastPromise = RESOLVED;
  readonly #queue = new Fifo<{ sequence: number; operation: Operation }>();
  readonly #waiters = new Waiters();
  /** Work on other streams that the driver holds behind an operation of this one. */
  #followers: { behind: number; follower: Point }[] = [];

  constructor(
    readonly context: ContextState,
    readonly handle: number,
  ) {
    this.runtime = context.runtime;
    this.markers = new Markers(context, handle);
  }

  /** The last operation that the driver has been given in full. */
  get submitted(): number {
    const head = this.#queue.head;
    return head ? head.sequence - 1 : this.issued;
  }

  get interest(): Interest {
    if (this.#queue.length + this.#waiters.foreground > 0) return 'foreground';
    return this.#waiters.count + this.markers.watched > 0 ? 'background' : 'none';
  }

  /**
   * Numbers an operation if the caller may hand it to the driver now. Otherwise the caller must
   * `enqueue` it. Hot path.
   */
  begin(): boolean {
    if (this.#credit > 0) this.#credit--;
    else if (this.runtime.capture) return this.runtime.capture.admit(this);
    else if (!this.#renewCredit()) return false;
    this.issued++;
    return true;
  }

  /** Sends the next operation through every check. */
  revokeCredit(): void {
    this.#credit = 0;
  }

  #renewCredit(): boolean {
    this.context.assertHealthy();
    // A long synchronous loop gives the poller no turn, and would leave the GPU idle.
    if (this.#queue.length > 0 && this.issued % 32 === 0) this.poll();
    if (this.#queue.length > 0 || !this.#makeRoom()) return false;
    this.#markBusy();
    this.#credit = MARK_EVERY - 1;
    return true;
  }

  #markBusy(): void {
    this.context.device.busy.add(this);
    for (const views of this.runtime.exclusiveViews) views.detach();
  }

  /** Runs before each operation outside the credit. False while the driver's queue is too full. */
  #makeRoom(): boolean {
    const { submitted, markers } = this;
    const unmarked = submitted - Math.max(markers.latest, this.completed);
    const wanted = unmarked > 0 && (this.markAfter === submitted || this.#waiters.wants(submitted));
    if (wanted || unmarked >= MARK_EVERY) markers.record(submitted);
    if (this.#hasRoom()) return true;
    this.#refresh();
    return this.#hasRoom();
  }

  #hasRoom(): boolean {
    if (this.runtime.lull.holdsWork) return false;
    return this.submitted - this.completed + this.markers.length < MAX_PENDING;
  }

  /** Runs `work`, now or in its turn. */
  submit(work: () => void, onLateFailure?: (error: Error) => void): void {
    if (this.begin()) work();
    else this.enqueue({ ...singleStep(work), abandon: (error) => Boolean(onLateFailure?.(error)) });
  }

  /** Takes a number behind whatever the driver has been given directly. */
  mark(): Point {
    this.submit(nothing);
    return { timeline: this, sequence: this.issued };
  }

  /** Runs `work` once all before it has ended: for calls that would otherwise block until then. */
  submitWhenReached(work: () => void): void {
    if (this.runtime.capture) return this.submit(work);
    const previous = this.issued;
    this.enqueue(singleStep(work, () => this.completed >= previous));
  }

  /** Adds an operation with a number of its own, or as a prefix that shares the next one's. */
  enqueue(operation: Operation, numbered = true): void {
    this.context.assertHealthy();
    this.#credit = 0;
    this.#queue.push({ sequence: this.issued + 1, operation });
    if (numbered) this.issued++;
    this.#markBusy();
    if (this.#queue.length === 1) this.poll();
    if (this.#queue.length > 0) this.runtime.poller.watch(this);
  }

  /** Keeps the operation that has just begun on the host, since it has more to hand over. */
  prolong(operation: Operation): void {
    this.issued--;
    this.enqueue(operation);
  }

  /** Makes later operations wait for one on another timeline. */
  waitFor(source: Timeline, sequence: number, numbered: boolean): void {
    if (source === this || (sequence <= source.completed && !source.failures.at(sequence))) return;
    if (!numbered) this.#notePrefix({ timeline: source, sequence });
    this.enqueue(crossStreamWait(this, source, sequence, true), numbered);
  }

  /** Makes the next operation wait for one whose results it does not need, and whose failure is not its own. */
  waitToReuse({ timeline: source, sequence }: Point): void {
    if (source === this || sequence <= source.completed) return;
    this.#notePrefix({ timeline: source, sequence });
    this.enqueue(crossStreamWait(this, source, sequence, false), false);
  }

  /** What the next operation has been made to wait for on other timelines. */
  get prefix(): readonly Point[] {
    return this.#prefix.of === this.issued + 1 ? this.#prefix.points : [];
  }

  #notePrefix(point: Point): void {
    this.#prefix = { of: this.issued + 1, points: [...this.prefix, point] };
  }

  /** Keeps a way to take back what has been noted of the next operation. */
  ifRefused(undo: () => void): void {
    if (this.#ifRefused.of !== this.issued + 1)
      this.#ifRefused = { of: this.issued + 1, undos: [] };
    this.#ifRefused.undos.push(undo);
  }

  /** The operation whose uses have just been noted will not be queued. */
  refuse(): void {
    const { of, undos } = this.#ifRefused;
    if (of > this.issued) for (const undo of undos.splice(0)) undo();
  }

  /** Notes that an operation elsewhere needs the results of one here, which may yet be declared failed. */
  addFollower(behind: number, follower: Point): void {
    this.#followers.push({ behind, follower });
  }

  /** Keeps later work from being mistaken for part of operation `sequence`. */
  pin(sequence: number): void {
    if (sequence <= Math.max(this.completed, this.markers.latest)) return;
    if (sequence >= this.submitted) {
      // Recording waits for the next operation. Often there is none, and a query of the stream does.
      this.#waiters.want(sequence);
      this.#credit = 0;
      return;
    }
    try {
      this.markers.record(this.submitted);
    } catch {
      // A later marker, or the stream running empty, ends the wait all the same.
    }
  }

  /** An event that ends no earlier than a submitted operation. */
  eventFor(sequence: number): number {
    return this.markers.covering(sequence) ?? this.markers.record(this.submitted);
  }

  isDone(sequence: number): boolean {
    if (this.completed < sequence) this.poll();
    return this.completed >= sequence;
  }

  /** Whether all that the driver, or a library's own thread, has been given has ended. */
  isDrained(): boolean {
    return this.isDone(this.submitted) && !this.#queue.head?.operation.needsEventLoop;
  }

  /** Whether the operation is known to have ended, leaving no failure to report. */
  isSettled(sequence: number): boolean {
    if (sequence > this.completed) return false;
    const failure = this.failures.spoiling(sequence);
    return !failure || isHeard(failure.error);
  }

  /** Calls `listener` once the operation has ended, or never will. */
  after(sequence: number, listener: Listener, foreground = false): void {
    if (sequence <= this.completed) {
      return listener(this.#errorAt(sequence, foreground && !listener.deaf));
    }
    this.pin(sequence);
    this.#waiters.add(sequence, listener, foreground);
    this.runtime.poller.watch(this);
  }

  readonly #errorAt = (sequence: number, report: boolean): Error | undefined => {
    const { device } = this.context;
    if (!report) return device.fault;
    return device.fault ? device.given(device.fault) : this.failures.report(sequence, this.issued);
  };

  /** Resolves when the operation has ended. Spins briefly first: a short kernel beats a loop turn. */
  wait(sequence: number): Promise<void> {
    if (this.#waiters.foreground === 0) this.#spinFor(sequence);
    if (this.completed < sequence) return this.ended(sequence);
    this.runtime.reaper.poll();
    const error = this.#errorAt(sequence, true);
    return error ? Promise.reject(error) : RESOLVED;
  }

  #spinFor(sequence: number): void {
    const start = now();
    if (!this.runtime.poller.maySpin(start)) return;
    while (!this.isDone(sequence) && now() - start < SPIN_MS);
  }

  /** As `wait`, without the spin, which would stall a pipeline. Waits for one operation share a promise. */
  ended(sequence = this.issued): Promise<void> {
    if (sequence !== this.#lastAwaited || sequence <= this.completed) this.#await(sequence);
    return this.#lastPromise;
  }

  #await(sequence: number): void {
    this.#lastAwaited = sequence;
    this.#lastPromise = new Promise((resolve, reject) =>
      this.after(sequence, (error) => (error ? reject(error) : resolve()), true),
    );
  }

  /** Hands the driver everything up to `sequence`, blocking as needed. */
  flushSync(sequence: number): void {
    for (let head; (head = this.#queue.head) && head.sequence <= sequence;) {
      try {
        this.#makeRoom();
      } catch (error) {
        this.noteFailure(head.sequence, error as Error, true);
      }
      try {
        head.operation.finishSync();
      } catch (error) {
        this.#fail(head.sequence, head.operation, error as Error);
      }
      if (head.operation.needsEventLoop) {
        const message = 'Cannot block while submitted work waits for a promise. Await the stream';
        throw new StateError('INVALID_STATE', message);
      }
      this.#queue.shift();
    }
  }

  /** What a library queues from its own thread, while its promise is pending, would land in the graph. */
  assertCanCapture(): void {
    if (!this.#queue.head?.operation.needsEventLoop) return;
    const message = 'Cannot capture while submitted work waits for a promise. Await the stream';
    throw new StateError('INVALID_STATE', message);
  }

  /** Keeps a user's own driver calls from overtaking work on the host, unless they are that work. */
  flushForRawCalls(): void {
    if (!this.exposed || this.runtime.capture || this.#queue.head?.operation.needsEventLoop) return;
    this.flushSync(Infinity);
  }

  /** Blocks until the operation has ended, or by default all that the stream has been given. */
  waitSync(sequence = Infinity): void {
    this.runtime.assertNotCapturing('wait for a stream');
    if (this.runtime.watchdogs.size > 0) this.#waitWatched(Math.min(sequence, this.issued));
    this.flushSync(sequence);
    if (sequence === Infinity) {
      this.context.call('cuStreamSynchronize', this.handle);
      this.markers.clear();
      this.#complete(this.issued);
    } else if (this.completed < sequence) {
      this.context.call('cuEventSynchronize', this.eventFor(sequence));
      this.#refresh();
    }
    const error = this.#errorAt(sequence, true);
    this.runtime.reaper.poll();
    if (error) throw error;
  }

  /** Spins rather than block in the driver, where work that only a watchdog can end would hang. */
  #waitWatched(sequence: number): void {
    for (let due = now() + WATCH_MS; this.completed < sequence; this.#refresh()) {
      if (this.completed >= this.submitted) this.flushSync(this.submitted + 1);
      if (now() < due) continue;
      for (const watchdog of this.runtime.watchdogs) watchdog();
      due = now() + WATCH_MS;
    }
  }

  /** Lets go of the device, once the stream's work has ended. */
  close(): void {
    // The prefix of an operation that was then refused may still be queued.
    while (this.#queue.shift());
    this.markers.clear();
    this.context.device.busy.delete(this);
    if (this.context.failed.has(this)) this.context.pruneFailed();
  }

  /** The device has faulted. The next poll, which is not inside any operation, cleans up. */
  interrupt(): void {
    this.#credit = 0;
    this.runtime.poller.watch(this);
  }

  poll(): void {
    if (this.#polling || this.runtime.capture) return;
    this.#polling = true;
    try {
      this.#look();
      this.#pump();
      this.#failedPolls = 0;
    } catch (error) {
      // A failed query says nothing of the work, so ask again, and tell the next wait.
      this.noteFailure(this.completed + 1, error as Error, true);
      const hopeless = this.context.device.fault || ++this.#failedPolls >= MAX_FAILED_POLLS;
      if (hopeless) this.#abandon(error as Error);
    }
    this.#polling = false;
  }

  #look(): void {
    const { device } = this.context;
    device.polled = true;
    try {
      this.context.assertHealthy();
      this.#refresh();
    } finally {
      device.polled = false;
    }
  }

  #refresh(): void {
    for (let sequence; (sequence = this.markers.takePassed()) !== undefined;) {
      this.#complete(sequence);
    }
    if (this.markers.length > 0 || this.completed >= this.submitted) return;
    const result = this.context.driver.cuStreamQuery(this.handle);
    if (result === CUresult.CUDA_ERROR_NOT_READY) return;
    this.context.check(result, 'cuStreamQuery');
    this.#complete(this.submitted);
  }

  #pump(): void {
    for (let head; (head = this.#queue.head);) {
      // A marker that fails is no reason to drop the operation, which may be a wait that others rely on.
      if (!this.#makeRoom()) return;
      try {
        if (!head.operation.advance()) return;
      } catch (error) {
        this.#fail(head.sequence, head.operation, error as Error);
      }
      this.#queue.shift();
    }
  }

  #fail(sequence: number, operation: Operation, error: Error): void {
    if (!operation.abandon?.(error)) this.noteFailure(sequence, error);
  }

  /** Fails the waits for an operation and those behind it, and puts what they write in doubt. */
  noteFailure(sequence: number, error: Error, harmless = false): void {
    if (error === this.context.device.fault) return;
    const known = this.failures.spoiling(sequence);
    this.failures.add(sequence, error, harmless);
    this.context.failed.add(this);
    if (harmless || known) return;
    for (const { lifetime } of this.runtime.contexts) {
      for (const member of lifetime.family()) member.doubtWrites?.(this, sequence, error);
    }
    for (const { behind, follower } of this.#followers) {
      if (behind >= sequence) follower.timeline.noteFailure(follower.sequence, error);
    }
  }

  #abandon(error: Error): void {
    const { device } = this.context;
    for (let head; (head = this.#queue.shift());) {
      head.operation.abandon?.(device.fault ? device.given(device.fault) : error);
    }
    this.#complete(this.issued, device.fault ? undefined : error);
    this.markers.clear();
  }

  #complete(sequence: number, fault?: Error): void {
    const from = this.completed + 1;
    if (sequence < from) return;
    this.completed = sequence;
    if (this.#followers.length > 0)
      this.#followers = this.#followers.filter(({ behind }) => behind > sequence);
    if (sequence === this.issued) {
      this.#credit = 0;
      this.context.device.busy.delete(this);
    }
    if (this.interest === 'foreground') this.runtime.poller.wake();
    this.#waiters.notify(from, sequence, fault ? () => fault : this.#errorAt);
  }
}
