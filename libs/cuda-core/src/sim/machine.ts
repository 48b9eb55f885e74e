import type { Handle } from '../driver/abi';
import { CUconstants, CUstreamCaptureMode } from '../driver/generated/enums';
import { LaunchLog } from './code/launch-log';
import type { KernelFunction, Library, Module } from './code/module';
import { ScriptedImages } from './code/scripted';
import type { Context } from './context';
import { Device } from './device';
import { HandleTable } from './handles';
import { AddressSpace } from './memory/address-space';
import type { Physical } from './memory/mappings';
import type { Pool } from './memory/pool';
import { setStuckBits } from './memory/transfers';
import type { Settings } from './options';
import type { Event } from './queue/event';
import { Footprints } from './queue/footprints';
import type { Capture, Graph, GraphExec } from './queue/graph';
import { Scheduler } from './queue/scheduler';
import { type Marker, reached, type Stream } from './queue/stream';
import type { Work } from './queue/work';
import { type ErrorName, hex, notSimulated, refuse } from './refusal';

/** A launch blocks once its stream holds this many operations. */
const QUEUE_DEPTH = 1024;

/** A handle that stands for a context: a `CUgreenCtx`, or a cuBLAS handle. */
interface ContextHandle {
  readonly handle: Handle;
  readonly context: Context;
}

/** Everything in one simulated machine, and the rules that all of the driver's calls share. */
export class Machine {
  readonly devices: readonly Device[];
  readonly memory: AddressSpace;
  readonly scheduler: Scheduler;
  readonly launches = new LaunchLog();
  readonly scripts = new ScriptedImages();

  readonly contexts = new HandleTable<Context>('context', 'INVALID_CONTEXT');
  readonly greenContexts = new HandleTable<ContextHandle>('green context', 'INVALID_CONTEXT');
  readonly streams = new HandleTable<Stream>('stream');
  readonly events = new HandleTable<Event>('event');
  readonly pools = new HandleTable<Pool>('memory pool', 'INVALID_VALUE');
  readonly physical = new HandleTable<Physical>('handle of memory', 'INVALID_VALUE');
  readonly modules = new HandleTable<Module>('module');
  readonly functions = new HandleTable<KernelFunction>('function');
  readonly libraries = new HandleTable<Library>('library');
  readonly graphs = new HandleTable<Graph>('graph', 'INVALID_VALUE');
  readonly graphExecs = new HandleTable<GraphExec>('executable graph', 'INVALID_VALUE');
  readonly blasHandles = new HandleTable<ContextHandle & { stream: Handle }>('cuBLAS handle');

  /** This thread's stack of current contexts. */
  readonly stack: Context[] = [];
  readonly captures = new Set<Capture>();
  captureMode: number = CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL;
  /** Undefined until `cuInit`. */
  loading: 'eager' | 'lazy' | undefined;
  /** Set when the call in progress has had to wait for work. */
  blocked = false;
  /** Who asked for the launch that is about to be made, if it had to wait on the host. */
  earlierCaller: string | undefined;
  readonly printListeners = new Set<(text: string) => void>();

  constructor(readonly settings: Settings) {
    this.devices = settings.devices.map((_, ordinal) => new Device(ordinal, settings));
    this.memory = new AddressSpace(settings.checks.includes('uninitialised'));
    const footprints = settings.checks.includes('races') ? new Footprints() : undefined;
    this.scheduler = new Scheduler(settings.deadlockTimeout, footprints, (device) => {
      if (device.defects.has('stuck-memory-bit')) setStuckBits(this.memory, device);
    });
  }

  device(ordinal: number): Device {
    const count = this.devices.length;
    return this.devices[ordinal] ?? refuse('INVALID_DEVICE', `No device ${ordinal} among ${count}`);
  }

  /** Refuses a context that has been destroyed, or whose device has faulted. */
  usable(context: Context): Context {
    if (!this.contexts.find(context.handle)) {
      refuse('CONTEXT_IS_DESTROYED', `Context ${hex(context.handle)} has been destroyed`);
    }
    context.device.checkHealthy();
    return context;
  }

  current(): Context {
    return this.usable(this.stack.at(-1) ?? refuse('INVALID_CONTEXT', 'No context is current'));
  }

  /** A created stream needs no current context. The null stream is the current one's. */
  stream(handle: Handle): Stream {
    const value = Number(handle);
    if (value === 0 || value === CUconstants.CU_STREAM_LEGACY) return this.current().nullStream;
    if (value === CUconstants.CU_STREAM_PER_THREAD) notSimulated('the per-thread default stream');
    const stream = this.streams.get(value);
    this.usable(stream.context);
    return stream;
  }

  event(handle: Handle): Event {
    const event = this.events.get(handle);
    this.usable(event.context);
    return event;
  }

  function(handle: Handle): KernelFunction {
    const found = this.functions.get(handle);
    this.usable(found.module.context);
    return found;
  }

  /** Queues work on a stream, or adds it to the stream's capture. */
  enqueue(stream: Stream, work: Work, after: readonly Marker[] = []): void {
    if (stream.capturing) return this.intact(stream.capturing.capture).add(stream, work);
    const waits = stream.blocking ? [...after, ...this.implicitWaits(stream)] : after;
    if (work.onQueued && stream.submitted - stream.completed >= QUEUE_DEPTH) {
      this.block([{ stream, count: stream.submitted - QUEUE_DEPTH + 1 }]);
      stream.context.device.checkHealthy();
    }
    work.onQueued?.(stream.handle, false);
    this.scheduler.submit(stream, work, waits);
  }

  /** Waits, as a call that blocks on hardware does. */
  block(markers: readonly Marker[]): void {
    this.drain(markers);
    for (const marker of markers) this.scheduler.see(marker);
  }

  private drain(markers: readonly Marker[]): void {
    if (markers.every(reached)) return;
    this.blocked = true;
    this.scheduler.drain(markers);
  }

  /** As `blockOnHome`, for a call that only happens to wait, and so orders nothing. */
  stallOnHome({ home }: Context): void {
    const streams = this.scheduler.busyStreams.filter(({ context }) => context.home === home);
    this.drain(streams.map(({ end }) => end));
  }

  /** Waits for all the work of the contexts that pass a test. */
  blockOn(test: (context: Context) => boolean): void {
    const streams = this.scheduler.busyStreams.filter(({ context }) => test(context));
    this.block(streams.map(({ end }) => end));
    this.scheduler.see();
  }

  /** Waits for a context, and for the green contexts that share its memory. */
  blockOnHome({ home }: Context): void {
    this.blockOn((context) => context.home === home);
  }

  /** Ends a Synchronize call, which reports a fault and lets pools give memory back. */
  synchronized({ device }: Context): void {
    device.checkHealthy();
    for (const pool of device.pools) pool.trimTo(Number(pool.releaseThreshold));
  }

  /** Ends a capture, and says whether all its forks had rejoined. */
  endCapture(capture: Capture): boolean {
    this.captures.delete(capture);
    return capture.end();
  }

  intact(capture: Capture): Capture {
    if (!capture.invalidatedBy) return capture;
    return refuse('STREAM_CAPTURE_INVALIDATED', `The capture is spoilt: ${capture.invalidatedBy}`);
  }

  /** Refuses a call that breaks a rule of capture, and spoils the captures concerned. */
  spoil(captures: Iterable<Capture>, error: ErrorName, why: string): never {
    for (const capture of captures) capture.invalidatedBy ??= why;
    return refuse(error, why);
  }

  /** Allocations, frees, queries and waits are refused while this thread captures any stream. */
  forbidDuringCapture(stream?: Stream): void {
    if (this.captures.size === 0) return;
    const relaxed = this.captureMode === CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED;
    const upset = [...this.captures].filter(
      (capture) => capture === stream?.capturing?.capture || !(relaxed || capture.relaxed),
    );
    const why = 'A call that may synchronise was made during a stream capture';
    if (upset.length > 0) this.spoil(upset, 'STREAM_CAPTURE_UNSUPPORTED', why);
  }

  print(text: string, to: 'stdout' | 'stderr'): void {
    if (this.printListeners.size === 0) process[to].write(text);
    for (const listener of this.printListeners) listener(text);
  }

  /** The null stream waits for its context's blocking streams, and they wait for it. */
  private implicitWaits(stream: Stream): Marker[] {
    const { nullStream } = stream.context;
    if (stream !== nullStream) return [nullStream.end];
    // It follows the streams that have already gone idle too.
    this.scheduler.see();
    const takesTurns = (other: Stream) => other.blocking && other.context === stream.context;
    const upset = [...this.captures].filter(({ streams }) => [...streams].some(takesTurns));
    const why = 'The null stream was used while a blocking stream was being captured';
    if (upset.length > 0) this.spoil(upset, 'STREAM_CAPTURE_IMPLICIT', why);
    return this.scheduler.busyStreams.filter(takesTurns).map(({ end }) => end);
  }
}
