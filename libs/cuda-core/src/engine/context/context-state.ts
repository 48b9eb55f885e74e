import type { DeviceState } from './device-state';
import { CUevent_flags, CUstream_flags } from '../../driver/generated/enums';
import { Allocator } from '../memory/allocator';
import { type Cleanup, Lifetime } from '../lifetime';
import type { Runtime } from '../runtime';
import { KEPT } from '../queue/failures';
import { Timeline } from '../queue/timeline';
import { AddressSpace } from './address-space';
import { ContextCaller } from './context-caller';

/** How a context was made. More kinds may be added. */
export type ContextKind = 'primary' | 'own' | 'green';

interface Green {
  handle: number;
  context: number;
}

let opened = 0;

/** @internal A context's driver-side state. Resources refer to this, never to the public object. */
export class ContextState extends ContextCaller {
  readonly runtime: Runtime;
  readonly name: string;
  readonly lifetime: Lifetime;
  readonly timeline: Timeline;
  /** Timelines that may have a failure to report, though their work has ended. */
  readonly failed = new Set<Timeline>();
  /** What the layers above must free before the context goes. */
  readonly onClose = new Set<(context: ContextState) => void>();
  readonly allocator: Allocator = new Allocator(this);
  readonly #green: Green | undefined;
  readonly #spareEvents: number[] = [];

  /** Opens a context, leaving nothing behind if a step fails. `descriptor` gives a green one's SMs. */
  static open(device: DeviceState, kind: ContextKind, descriptor?: number): ContextState {
    device.runtime.assertNotCapturing('open a context');
    const space = kind === 'own' ? AddressSpace.create(device) : AddressSpace.retainPrimary(device);
    let green: Green | undefined;
    try {
      if (descriptor !== undefined) {
        const defaultStream = 1;
        const handle = space.get('cuGreenCtxCreate', descriptor, device.handle, defaultStream);
        green = { handle, context: 0 };
        green.context = space.get('cuCtxFromGreenCtx', handle);
      }
      return new ContextState(space, kind, green);
    } catch (error) {
      if (green) device.undo('cuGreenCtxDestroy', green.handle);
      space.release();
      throw error;
    }
  }

  private constructor(
    readonly space: AddressSpace,
    readonly kind: ContextKind,
    green: Green | undefined,
  ) {
    super(space.device, green?.context ?? space.handle);
    this.runtime = this.device.runtime;
    this.name = `${kind} context #${++opened} on device ${this.device.ordinal}`;
    this.#green = green;
    this.timeline = new Timeline(this, this.createStream(0));
    this.lifetime = new Lifetime(this.runtime, 'context', undefined, {
      blocksOn: this.device,
      invalidate: () => {
        this.timeline.open = false;
        this.lifetime.noteUse(this.timeline, this.timeline.issued);
        this.allocator.holdContext();
      },
      release: () => this.#close(),
    });
    this.runtime.contexts.add(this);
  }

  assertUsable(): void {
    this.lifetime.assertAlive();
    this.assertHealthy();
  }

  /** Checks that the context may make a resource now. */
  assertCanCreate(what: string): void {
    this.assertUsable();
    this.runtime.assertNotCapturing(what);
  }

  /** A lifetime that ends no later than the context's. */
  own(label: string, cleanup?: Cleanup): Lifetime {
    return new Lifetime(this.runtime, label, this.lifetime, cleanup);
  }

  /** The timelines, its own apart, that a wait for the whole context must ask. */
  otherTimelines(): Timeline[] {
    this.pruneFailed();
    const timelines = new Set([...this.device.busy, ...this.failed]);
    return [...timelines].filter((other) => other.context === this && other !== this.timeline);
  }

  /** A disposed stream's failure is kept for a wait for the context only if nobody has heard of it. */
  pruneFailed(): void {
    let kept = 0;
    for (const timeline of this.failed) {
      const { open, failures } = timeline;
      const isNews = open ? failures.unreported(Infinity) : failures.hasUnheard && kept++ < KEPT;
      if (!isNews) this.failed.delete(timeline);
    }
  }

  createStream(priority: number): number {
    const flags = CUstream_flags.CU_STREAM_NON_BLOCKING;
    return this.#green
      ? this.get('cuGreenCtxStreamCreate', this.#green.handle, flags, priority)
      : this.get('cuStreamCreateWithPriority', flags, priority);
  }

  takeEvent(): number {
    const flags = CUevent_flags.CU_EVENT_DISABLE_TIMING;
    return this.#spareEvents.pop() ?? this.get('cuEventCreate', flags);
  }

  returnEvent(event: number): void {
    this.#spareEvents.push(event);
  }

  #close(): void {
    const { device } = this;
    for (const close of this.onClose) close(this);
    this.allocator.close();
    this.runtime.contexts.delete(this);
    this.timeline.close();
    for (const event of this.#spareEvents.splice(0)) device.undo('cuEventDestroy', event);
    device.undo('cuStreamDestroy', this.timeline.handle);
    if (this.#green) device.undo('cuGreenCtxDestroy', this.#green.handle);
    this.space.release();
  }
}
