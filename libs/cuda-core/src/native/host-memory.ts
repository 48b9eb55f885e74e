import { koffi, withKoffi } from './koffi';
import { libc } from './libc';

/** Node 20 aborts the process when asked for a longer view of native memory. */
export const MAX_VIEW_BYTES = 2 ** 32 - 1;

/** The native address of a view's first byte. It holds while the view's buffer is alive. */
export function addressOf(view: ArrayBufferView): number {
  return Number(koffi().address(view));
}

/** A buffer over native memory. Reading it after that memory is freed is a segfault. */
export function viewAt(address: number, bytes: number): ArrayBuffer {
  return bytes === 0 ? new ArrayBuffer(0) : withKoffi(({ view }) => view(address, bytes));
}

/** The C string at an address. */
export function textAt(address: number): string {
  return Buffer.from(viewAt(address, libc().strlen(address))).toString();
}

/** Whether a view's buffer has been transferred or freed. Node 20's buffers cannot be asked. */
export function isDetached(view: ArrayBufferView): boolean {
  if (view.byteLength > 0) return false;
  try {
    return new Uint8Array(view.buffer, 0, 0).length !== 0;
  } catch {
    return true;
  }
}

/** Empties a buffer and all its views. A byte stream is the one way that Node 20 offers. */
export function detach(buffer: ArrayBuffer): void {
  if (buffer.byteLength === 0) return;
  new ReadableStream({
    type: 'bytes',
    start: (controller) => controller.enqueue(new Uint8Array(buffer, 0, 1)),
  });
}
