import type { ReadableStreamReadResult } from 'node:stream/web';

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

let installed = false;

/**
 * A byte stream moves the memory of a view that it is given into a new buffer, even one that Node has marked
 * as untransferable. Nothing can detach that buffer or learn of its end, so the memory could never be freed.
 * From this call on, streams get a copy of the views that `isFixed` picks.
 */
export function shieldFromByteStreams(isFixed: (buffer: ArrayBufferLike) => boolean): void {
  if (installed) return;
  installed = true;
  const controller = ReadableByteStreamController.prototype;
  const reader = ReadableStreamBYOBReader.prototype as unknown as { read: Read };
  const [{ enqueue }, { read }] = [controller, reader];

  controller.enqueue = function (chunk) {
    enqueue.call(this, isFixed(chunk?.buffer) ? bytesOf(chunk).slice() : chunk);
  };
  reader.read = function (view, ...rest) {
    if (!isFixed(view?.buffer)) return read.call(this, view, ...rest);
    const { buffer, byteOffset, byteLength } = view;
    const spare = alike(view, new ArrayBuffer(byteLength), 0, byteLength);
    return read.call(this, spare, ...rest).then(({ done, value }) => {
      if (value) bytesOf(view).set(bytesOf(value));
      return { done, value: value && alike(view, buffer, byteOffset, value.byteLength) };
    }) as ReturnType<Read>;
  };
}
