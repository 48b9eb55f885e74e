import { LimitError, StateError } from '../../base/errors';
import { addressOf, detach, MAX_VIEW_BYTES, viewAt } from '../../native/host-memory';
import type { Allocation } from './allocation';
import { fixBuffer, unfixBuffer } from './fixed-buffers';
import type { Span } from './queued-writes';

/** What each buffer is a view of. Its `owner` cannot be collected while the buffer lives. */
const viewed = new WeakMap<ArrayBufferLike, { views: HostViews; owner?: object }>();

/** The JavaScript views of one block of pinned, registered or managed memory. */
export class HostViews {
  /** By offset and size. */
  readonly #buffers = new Map<string, WeakRef<ArrayBuffer>>();
  #pruneAt = 0;

  /** `registered` is the user's array, where the memory is theirs and outlives its registration. */
  constructor(
    readonly allocation: Allocation,
    readonly address: number,
    private readonly registered?: ArrayBufferView,
  ) {
    allocation.views = this;
    allocation.cleanup.invalidate = () => this.detach();
    if (!registered) return;
    // For good: the driver may keep it registered after disposal, and Node's mark cannot be undone.
    fixBuffer(registered.buffer, false);
    viewed.set(registered.buffer, { views: this });
  }

  /** Whether `array` is a view of memory that the driver owns. */
  static isView(array: ArrayBufferView): boolean {
    return viewed.get(array.buffer)?.owner !== undefined;
  }

  /** Whether any of the buffer under `array` has been page-locked. */
  static isPinnedAnywhere(array: ArrayBufferView): boolean {
    return viewed.has(array.buffer);
  }

  /** The live page-locked memory that `array` lies in, and the address of `array` on devices. */
  static locate(array: ArrayBufferView): Span | undefined {
    const views = viewed.get(array.buffer)?.views;
    if (!views || views.allocation.disposed) return undefined;
    const { allocation } = views;
    const offset = addressOf(array) - views.address;
    if (offset < 0 || offset + array.byteLength > allocation.bytes) return undefined;
    return { allocation, offset, pointer: allocation.pointer + offset, bytes: array.byteLength };
  }

  view<A>(
    type: {
      bytes: number;
      HostArray: new (buffer: ArrayBufferLike, at: number, length: number) => A;
    },
    offset: number,
    length: number,
    owner: object,
  ): A {
    const { allocation, registered } = this;
    if (registered) {
      return new type.HostArray(registered.buffer, registered.byteOffset + offset, length);
    }
    if (allocation.kind === 'managed') this.#claim();
    if (allocation.bytes > MAX_VIEW_BYTES) {
      return new type.HostArray(this.#buffer(offset, length * type.bytes, owner), 0, length);
    }
    return new type.HostArray(this.#buffer(0, allocation.bytes, owner), offset, length);
  }

  detach(): void {
    for (const reference of this.#buffers.values()) {
      const buffer = reference.deref();
      if (!buffer || !viewed.delete(buffer)) continue;
      unfixBuffer(buffer);
      detach(buffer);
    }
    this.#buffers.clear();
    this.allocation.runtime.exclusiveViews.delete(this);
  }

  #prune(): void {
    if (this.#buffers.size < this.#pruneAt) return;
    for (const [key, reference] of this.#buffers) if (!reference.deref()) this.#buffers.delete(key);
    this.#pruneAt = 2 * this.#buffers.size;
  }

  /** Without concurrent access, touching managed memory while any kernel runs is a segfault. */
  #claim(): void {
    const { runtime, context } = this.allocation;
    if (context.device.attribute('CONCURRENT_MANAGED_ACCESS')) return;
    if (!runtime.isQuiet()) {
      const message =
        'This system lacks concurrent managed access, so the host cannot view managed memory ' +
        'while a device is working. Synchronize first';
      throw new StateError('INVALID_STATE', message);
    }
    runtime.exclusiveViews.add(this);
  }

  #buffer(offset: number, bytes: number, owner: object): ArrayBuffer {
    if (bytes > MAX_VIEW_BYTES) {
      const message = `A view can hold ${MAX_VIEW_BYTES} bytes, not ${bytes}. View a slice instead`;
      throw new LimitError(message, bytes, MAX_VIEW_BYTES);
    }
    const key = `${offset} ${bytes}`;
    const known = this.#buffers.get(key)?.deref();
    if (known) return known;
    const buffer = viewAt(this.address + offset, bytes);
    if (bytes === 0) return buffer;
    fixBuffer(buffer, true);
    this.#prune();
    this.#buffers.set(key, new WeakRef(buffer));
    viewed.set(buffer, { views: this, owner });
    return buffer;
  }
}
