import {
  ArgumentError,
  checkOptions,
  type DeviceSlice,
  invalidArgument,
  type Stream,
} from '@warpline/cuda-core';
import { assertMemory, type Leg } from './leg';
import type { FanOutOptions, GatherOptions } from './options';

type Slices = readonly DeviceSlice[];

export function broadcastLegs(from: DeviceSlice, to: Slices, options: FanOutOptions): Leg[] {
  const { streams, sourceStream } = checkOptions(options);
  assertMemory(from, 'The source');
  checkMany(to, streams, 'destination');
  return to.map((part, i) => ({ from, to: part, sourceStream, stream: streams?.[i] }));
}

export function scatterLegs(from: DeviceSlice, to: Slices, options: FanOutOptions): Leg[] {
  const legs = broadcastLegs(from, to, options);
  return cut(from, to, 'source').map((piece, i) => ({ ...legs[i], from: piece }));
}

export function gatherLegs(from: Slices, to: DeviceSlice, options: GatherOptions): Leg[] {
  const { stream, sourceStreams } = checkOptions(options);
  assertMemory(to, 'The destination');
  checkMany(from, sourceStreams, 'source');
  return cut(to, from, 'destination').map((piece, i) => ({
    from: from[i],
    to: piece,
    sourceStream: sourceStreams?.[i],
    stream,
  }));
}

function checkMany(parts: Slices, streams: readonly Stream[] | undefined, role: string): void {
  if (!Array.isArray(parts)) throw invalidArgument(`The ${role}s`, 'an array', parts);
  for (const part of parts) assertMemory(part, `Each ${role}`);
  if (streams !== undefined && (!Array.isArray(streams) || streams.length !== parts.length)) {
    throw invalidArgument(
      'The streams',
      `an array of ${parts.length}, one for each ${role}`,
      streams,
    );
  }
}

/** Consecutive slices of `whole` with the lengths of `parts`. */
function cut(whole: DeviceSlice, parts: Slices, role: string): DeviceSlice[] {
  const total = parts.reduce((sum, { length }) => sum + length, 0);
  if (total !== whole.length) {
    const message = `The parts have ${total} elements in all, but the ${role} has ${whole.length}`;
    throw new ArgumentError('OUT_OF_BOUNDS', message, total, whole.length);
  }
  let end = 0;
  return parts.map(({ length }) => whole.slice(end, (end += length)));
}
