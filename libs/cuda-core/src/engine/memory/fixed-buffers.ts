import type { ReadableStreamReadResult } from 'node:stream/web';
import { markAsUntransferable } from 'node:worker_threads';
import { StateError } from '../../base/errors';

type Read = (
  view: ArrayBufferView,
  ...rest: unknown[]
) => Promise<ReadableStreamReadResult<ArrayBufferView>>;

const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView) =>
  new Uint8Array(buffer, byteOffset, byteLength);

/** A view of the same kind as another. Buffer's own constructor is deprecated. */
function alike(view: ArrayBufferView, buffer: ArrayBufferLike, at: number, bytes: number) {
  const kind = (Buffer.isBuffer(view) ? Uint8Array : view.constructor) as Uint8ArrayConstructor;
  return new kind(buffer, at, bytes / (kind.BYTES_PER_ELEMENT ?? 1));
}

const fixed = new WeakSet<ArrayBufferLike>();
const shielded = new WeakSet<object>();

/**
 * Keeps a buffer's memory from moving into another buffer. Nothing could detach that one or learn of its
 * end, so it would outlive the driver's memory, or free the user's while a device still writes to it.
 */
export function fixBuffer(buffer: ArrayBufferLike, isExternal: boolean): void {
  fixed.add(buffer);
  // Node lets no message take an external buffer, and marking one would keep Warpline from detaching it.
  if (!isExternal && canBePosted(buffer)) markAsUntransferable(buffer);
  // Before Node 24 the mark does not hold back these two. `--frozen-intrinsics` freezes the prototype.
  const prototype = Object.getPrototypeOf(buffer);
  shieldOnce(Object.isFrozen(prototype) ? buffer : prototype, shieldFromTransferMethods);
  shieldOnce(ReadableByteStreamController.prototype, shieldFromByteStreams);
}

/** Undoes {@link fixBuffer} for an external buffer, so that it can be detached. */
export function unfixBuffer(buffer: ArrayBuffer): void {
  fixed.delete(buffer);
}

/** A WebAssembly memory's cannot, and Node 24 aborts when one that has been marked grows. */
function canBePosted(buffer: ArrayBufferLike): boolean {
  // The transfer list is checked first, and nothing is detached unless the value can be read.
  const unreadable = {
    get value() {
      throw unreadable;
    },
  };
  try {
    structuredClone(unreadable, { transfer: [buffer as ArrayBuffer] });
  } catch (error) {
    return error === unreadable;
  }
  return false;
}

/** Under jest, buffers come from two realms. */
function shieldOnce<T extends object>(target: T, shield: (target: T) => void): void {
  if (!shielded.has(target)) shield(target);
  shielded.add(target);
}

function shieldFromTransferMethods(target: Record<string, (length?: number) => unknown>): void {
  for (const name of ['transfer', 'transferToFixedLength']) {
    const transfer = target[name];
    if (!transfer) continue;
    const value = function (this: ArrayBuffer, length?: number) {
      if (!fixed.has(this)) return transfer.call(this, length);
      const message =
        'The buffer of pinned, registered or managed memory cannot be transferred. Copy it with slice()';
      throw new StateError('INVALID_STATE', message);
    };
    Object.defineProperty(target, name, { value, writable: true, configurable: true });
  }
}

/** A byte stream takes the buffer of each view that it is given, so it gets a copy of a fixed one. */
function shieldFromByteStreams(controller: ReadableByteStreamController): void {
  const request = ReadableStreamBYOBRequest.prototype;
  const reader = ReadableStreamBYOBReader.prototype as unknown as { read: Read };
  const [{ enqueue }, { read }, { respondWithNewView }] = [controller, reader, request];

  controller.enqueue = function (chunk) {
    enqueue.call(this, fixed.has(chunk?.buffer) ? bytesOf(chunk).slice() : chunk);
  };
  request.respondWithNewView = function (view) {
    if (!fixed.has(view?.buffer)) return respondWithNewView.call(this, view);
    const { buffer, byteOffset, byteLength } = view;
    respondWithNewView.call(this, alike(view, buffer.slice(0), byteOffset, byteLength));
  };
  reader.read = function (view, ...rest) {
    if (!fixed.has(view?.buffer)) return read.call(this, view, ...rest);
    const { buffer, byteOffset, byteLength } = view;
    const spare = alike(view, new ArrayBuffer(byteLength), 0, byteLength);
    return read.call(this, spare, ...rest).then(({ done, value }) => {
      if (value) bytesOf(view).set(bytesOf(value));
      return { done, value: value && alike(view, buffer, byteOffset, value.byteLength) };
    }) as ReturnType<Read>;
  };
}
