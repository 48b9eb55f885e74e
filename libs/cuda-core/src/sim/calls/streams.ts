import type { Handle, Pointer, Status } from '../../driver/abi';
import { CUevent_flags, CUresult, CUstream_flags } from '../../driver/generated/enums';
import type { Context } from '../context';
import { newHandle } from '../handles';
import type { Machine } from '../machine';
import { write32, write64, writeCreated, writeFloat } from '../pointers';
import type { Event, Recording } from '../queue/event';
import { now } from '../queue/scheduler';
import { type Marker, Stream } from '../queue/stream';
import { NOTHING } from '../queue/work';
import { checkFlags, notSimulated, refuse } from '../refusal';
import type { Calls } from './calls';

export const GREATEST_PRIORITY = -5;
const { CU_STREAM_NON_BLOCKING } = CUstream_flags;
const { CU_EVENT_BLOCKING_SYNC, CU_EVENT_DISABLE_TIMING, CU_EVENT_INTERPROCESS } = CUevent_flags;

export function createStream(machine: Machine, context: Context, flags: number, priority: number) {
  checkFlags(flags, CU_STREAM_NON_BLOCKING);
  const clamped = Math.max(GREATEST_PRIORITY, Math.min(0, priority));
  return machine.streams.add(new Stream(context, { blocking: flags === 0, priority: clamped }));
}

function record(machine: Machine, event: Event, stream: Stream): void {
  if (event.context.home !== stream.context.home) {
    refuse('INVALID_HANDLE', 'The event and the stream belong to different contexts');
  }
  if (stream.capturing) {
    machine.intact(stream.capturing.capture);
    event.captured = { ...stream.capturing };
    event.recording = undefined;
    return;
  }
  const start = () => void (recording.time = now());
  machine.enqueue(stream, { kind: 'bookkeeping', name: 'an event', start });
  const recording: Recording = { marker: stream.end, time: 0 };
  event.captured = undefined;
  event.recording = recording;
}

function waitFor(machine: Machine, stream: Stream, { captured, recording }: Event): void {
  const own = stream.capturing && machine.intact(stream.capturing.capture);
  if (captured) {
    const { capture, frontier } = captured;
    if (!machine.captures.has(capture)) refuse('INVALID_VALUE', "The event's capture has ended");
    if (own && own !== capture) {
      machine.spoil([own, capture], 'STREAM_CAPTURE_MERGE', 'A wait would join two captures');
    }
    if (stream === stream.context.nullStream) {
      machine.spoil([capture], 'STREAM_CAPTURE_IMPLICIT', 'The null stream cannot be captured');
    }
    machine.intact(capture).join(stream, frontier);
  } else if (recording && own) {
    machine.spoil([own], 'STREAM_CAPTURE_ISOLATION', 'A capture waited for work outside it');
  } else if (recording && !stream.context.device.defects.has('event-wait-ignored')) {
    machine.enqueue(stream, NOTHING, [recording.marker]);
  }
}

export function streamCalls(machine: Machine): Calls {
  const query = (markers: readonly Marker[]): Status =>
    markers.every((marker) => machine.scheduler.query(marker))
      ? CUresult.CUDA_SUCCESS
      : CUresult.CUDA_ERROR_NOT_READY;

  /** What the host must see finished before it can call a stream done. */
  function endOf(stream: Stream): Marker[] {
    machine.forbidDuringCapture(stream);
    const { context } = stream;
    if (stream !== context.nullStream) return [stream.end];
    machine.scheduler.see();
    return machine.scheduler.busyStreams
      .filter((other) => other.blocking && other.context === context)
      .map(({ end }) => end);
  }

  function recordingOf({ captured, recording }: Event): Recording | undefined {
    if (captured) machine.spoil([captured.capture], 'CAPTURED_EVENT', 'The event is in a capture');
    return recording;
  }

  function markersOf(event: Event): Marker[] {
    const recording = recordingOf(event);
    machine.forbidDuringCapture();
    return recording ? [recording.marker] : [];
  }

  function elapsedTime(milliseconds: Pointer, ...handles: [Handle, Handle]): Status | void {
    const events = handles.map((handle) => machine.event(handle));
    const [start, end] = events.map(recordingOf);
    if (!start || !end || events.some(({ timed }) => !timed)) {
      refuse('INVALID_HANDLE', 'Both events must have timing and have been recorded');
    }
    if (events[0].context.home !== events[1].context.home) {
      refuse('INVALID_HANDLE', 'The events belong to different contexts');
    }
    const markers = [start.marker, end.marker];
    return query(markers) || writeFloat(milliseconds, end.time - start.time);
  }

  return {
    cuStreamCreate: (stream, flags) =>
      writeCreated(stream, () => createStream(machine, machine.current(), flags, 0)),
    cuStreamCreateWithPriority: (stream, flags, priority) =>
      writeCreated(stream, () => createStream(machine, machine.current(), flags, priority)),
    cuStreamDestroy(handle) {
      machine.streams.get(handle);
      const stream = machine.stream(handle);
      const capture = stream.capturing?.capture;
      if (capture?.origin === stream) machine.endCapture(capture);
      // Work that is still queued runs on.
      machine.streams.delete(stream);
    },
    cuStreamGetPriority: (handle, priority) => write32(priority, machine.stream(handle).priority),
    cuStreamGetFlags: (handle, flags) =>
      write32(flags, machine.stream(handle).blocking ? 0 : CU_STREAM_NON_BLOCKING),
    cuStreamGetCtx: (handle, context) => write64(context, machine.stream(handle).context.handle),
    cuStreamGetId: (handle, id) => write64(id, machine.stream(handle).handle),
    cuStreamGetDevice: (handle, ordinal) =>
      write32(ordinal, machine.stream(handle).context.device.ordinal),
    cuStreamQuery: (handle) => query(endOf(machine.stream(handle))),
    cuStreamSynchronize(handle) {
      const stream = machine.stream(handle);
      machine.block(endOf(stream));
      machine.synchronized(stream.context);
    },
    cuStreamWaitEvent(stream, event, flags) {
      checkFlags(flags, 1);
      if (flags) notSimulated('CU_EVENT_WAIT_EXTERNAL');
      waitFor(machine, machine.stream(stream), machine.event(event));
    },

    cuEventCreate: (event, flags) =>
      writeCreated(event, () => {
        const context = machine.current();
        checkFlags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS);
        const timed = !(flags & CU_EVENT_DISABLE_TIMING);
        if (timed && flags & CU_EVENT_INTERPROCESS) {
          refuse('INVALID_VALUE', 'An interprocess event cannot have timing');
        }
        return machine.events.add({ handle: newHandle(), context, timed });
      }),
    cuEventDestroy: (handle) => machine.events.delete(machine.event(handle)),
    cuEventRecord: (event, stream) => record(machine, machine.event(event), machine.stream(stream)),
    cuEventRecordWithFlags(event, stream, flags) {
      checkFlags(flags, 1);
      if (flags) notSimulated('CU_EVENT_RECORD_EXTERNAL');
      record(machine, machine.event(event), machine.stream(stream));
    },
    cuEventQuery: (handle) => query(markersOf(machine.event(handle))),
    cuEventSynchronize(handle) {
      const event = machine.event(handle);
      machine.block(markersOf(event));
      machine.synchronized(event.context);
    },
    cuEventElapsedTime: elapsedTime,
    cuEventElapsedTime_v2: elapsedTime,
  };
}
