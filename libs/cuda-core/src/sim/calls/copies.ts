import type { Handle, Integer64, Pointer } from '../../driver/abi';
import type { Machine } from '../machine';
import { copyWork, fillWork, type Place } from '../memory/transfers';
import { addressIn, checkPointer, readBytes } from '../pointers';
import type { Stream } from '../queue/stream';
import { hex, notSimulated, refuse } from '../refusal';
import { allocationAt } from './allocations';
import type { Calls } from './calls';

/** The driver takes a copy of a pageable source up to this size. A larger one waits its turn. */
const STAGED_BYTES = 64 * 1024;
const NULL_STREAM = 0;

/** Which memory one end of a copy may be. */
type Side = 'device' | 'host' | 'any';

export function copyCalls(machine: Machine): Calls {
  function placeOf(pointer: Pointer, bytes: number, side: Side, written = true): Place {
    const address = addressIn(pointer);
    if (side !== 'device' && !machine.memory.find(address)) {
      checkPointer(pointer, bytes);
      return { pageable: ArrayBuffer.isView(pointer) ? pointer : address };
    }
    const allocation = allocationAt(machine, address);
    const offset = address - allocation.address;
    if (side === 'host' && allocation.kind === 'device') {
      refuse('INVALID_VALUE', `${hex(address)} is device memory, not host memory`);
    }
    if (offset + bytes > allocation.bytes) {
      const where = `offset ${offset} of a ${allocation.label} of ${allocation.bytes}`;
      refuse('INVALID_VALUE', `${bytes} bytes do not fit at ${where}`);
    }
    if (allocation.mappings?.allow(address, bytes, written) === false) {
      const use = written ? 'writing' : 'reading';
      refuse('INVALID_VALUE', `${bytes} bytes at ${hex(address)} are not all mapped for ${use}`);
    }
    return { allocation, offset };
  }

  /** Without a stream this is one of the synchronous copies, on the null stream. */
  const copy =
    (toSide: Side, fromSide: Side) =>
    (target: Pointer, source: Pointer, count: Integer64, handle?: Handle): void => {
      machine.current();
      const [stream, bytes] = [machine.stream(handle ?? NULL_STREAM), Number(count)];
      if (handle === undefined) machine.forbidDuringCapture();
      if (bytes === 0) return;
      const to = placeOf(target, bytes, toSide);
      let from = placeOf(source, bytes, fromSide, false);
      if (stream.capturing && !(to.allocation && from.allocation)) {
        notSimulated('capturing a copy of pageable memory');
      }
      const staged = handle !== undefined && !from.allocation && bytes <= STAGED_BYTES;
      if (staged) from = { pageable: readBytes(source, bytes) };
      machine.enqueue(stream, copyWork(stream.context.device, to, from, bytes));

      const onDevice = ({ allocation }: Place) => allocation?.kind === 'device';
      const usesPageable = !to.allocation || (!from.allocation && !staged);
      const synchronous = handle === undefined && !(onDevice(to) && onDevice(from));
      if (usesPageable || synchronous) finishOrAbandon(stream);
    };

  /** If the wait can never end the call fails, and the copy must then not touch the caller's memory. */
  function finishOrAbandon(stream: Stream): void {
    try {
      machine.block([stream.end]);
    } catch (error) {
      stream.abandonLast();
      throw error;
    }
    stream.context.device.checkHealthy();
  }

  const copyPeer = (
    ...[to, toContext, from, fromContext, bytes, stream]: [
      Integer64,
      Handle,
      Integer64,
      Handle,
      Integer64,
      Handle?,
    ]
  ) => {
    for (const handle of [toContext, fromContext]) machine.usable(machine.contexts.get(handle));
    copy('device', 'device')(to, from, bytes, stream);
  };

  const fillRows =
    (size: 1 | 2 | 4) =>
    (
      address: Integer64,
      pitch: Integer64,
      value: number,
      width: Integer64,
      height: Integer64,
      handle: Handle = NULL_STREAM,
    ): void => {
      machine.current();
      const stream = machine.stream(handle);
      const shape = { rowBytes: Number(width) * size, rows: Number(height), pitch: Number(pitch) };
      if (shape.rowBytes === 0 || shape.rows === 0) return;
      if (Number(address) % size !== 0) {
        refuse('INVALID_VALUE', `${hex(address)} is not aligned to ${size} bytes`);
      }
      if (shape.rows > 1 && (shape.pitch < shape.rowBytes || shape.pitch % size !== 0)) {
        refuse('INVALID_VALUE', `A pitch of ${pitch} does not suit rows of ${shape.rowBytes}`);
      }
      const to = placeOf(address, (shape.rows - 1) * shape.pitch + shape.rowBytes, 'device');
      const pattern = new Uint8Array(Uint32Array.of(value).buffer, 0, size);
      machine.enqueue(stream, fillWork(stream.context.device, to, { ...shape, pattern }));
    };

  const fill =
    (size: 1 | 2 | 4) => (address: Integer64, value: number, count: Integer64, stream?: Handle) =>
      fillRows(size)(address, 0, value, count, 1, stream);

  // Each has an Async form that differs only in taking a stream.
  const calls = {
    cuMemcpy: copy('any', 'any'),
    cuMemcpyHtoD: copy('device', 'host'),
    cuMemcpyDtoH: copy('host', 'device'),
    cuMemcpyDtoD: copy('device', 'device'),
    cuMemcpyPeer: copyPeer,
    cuMemsetD8: fill(1),
    cuMemsetD16: fill(2),
    cuMemsetD32: fill(4),
    cuMemsetD2D8: fillRows(1),
    cuMemsetD2D16: fillRows(2),
    cuMemsetD2D32: fillRows(4),
  } satisfies Calls;
  const queued = Object.entries(calls).map(([name, call]) => [`${name}Async`, call] as const);
  return { ...calls, ...Object.fromEntries(queued) };
}
