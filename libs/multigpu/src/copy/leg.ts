import {
  ArgumentError,
  DeviceSlice,
  invalidArgument,
  StateError,
  Stream,
} from '@warpline/cuda-core';
import type { Members } from '../members';

/** One copy: all of a call to `copy`, or a part of a collective. */
export interface Leg {
  readonly from: DeviceSlice;
  readonly to: DeviceSlice;
  readonly sourceStream: Stream | undefined;
  readonly stream: Stream | undefined;
}

/** Whether every member can use the memory, whichever one owns it. */
export function isShared(memory: DeviceSlice): boolean {
  return memory.kind !== 'device';
}

export function assertMemory(memory: DeviceSlice, what: string): void {
  if (!(memory instanceof DeviceSlice)) {
    throw invalidArgument(what, 'device, pinned or managed memory', memory);
  }
}

/** Refuses what a copy would, so that a collective is refused before any of it is queued. */
export function checkLeg({ from, to, sourceStream, stream }: Leg, members: Members): void {
  checkEnd(from, sourceStream, 'The source', members);
  checkEnd(to, stream, 'The destination', members);
  if (to.type !== from.type) {
    throw invalidArgument('The destination', `memory of ${from.type.name}, like the source`, to);
  }
  if (to.length !== from.length) {
    const message = `The source has ${from.length} elements, but the destination has ${to.length}`;
    throw new ArgumentError('OUT_OF_BOUNDS', message, from.length, to.length);
  }
  const distance = Math.abs(Number(to.address - from.address));
  if (distance > 0 && distance < to.bytes) {
    const message = 'The source and the destination overlap without being the same';
    throw new ArgumentError('INVALID_ARGUMENT', message, to);
  }
}

function checkEnd(memory: DeviceSlice, stream: Stream | undefined, what: string, members: Members) {
  assertMemory(memory, what);
  if (memory.disposed) throw new StateError('DISPOSED', `${what} has been disposed`);
  members.indexOf(memory.context, what);
  if (stream === undefined) return;

  const whatStream = `${what}'s stream`;
  if (!(stream instanceof Stream)) throw invalidArgument(whatStream, 'a stream', stream);
  if (stream.disposed) throw new StateError('DISPOSED', `${whatStream} has been disposed`);
  members.indexOf(stream.context, whatStream);
  // A third member's stream would take the bytes over a link other than the one that was chosen.
  if (!isShared(memory) && stream.context !== memory.context) {
    const message = `${what} belongs to the ${memory.context}, but its stream to the ${stream.context}`;
    throw new ArgumentError('INVALID_ARGUMENT', message, stream);
  }
}
