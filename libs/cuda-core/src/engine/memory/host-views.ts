import { LimitError, StateError } from '../../base/errors';
import { addressOf, detach, MAX_VIEW_BYTES, viewAt } from '../../native/host-memory';
import type { Allocation } from './allocation';
import type { Span } from './queued-writes';

/** What each buffer is a view of. Its `owner` cannot be collected while the buffer lives. */
const viewed = new WeakMap<ArrayBufferLike, { views: HostViews; owner?: object }>();

/** The JavaScript views of one block of pinned, registered or managed memory. */
export class HostViews {
  readonly #buffers = new Set<WeakRef<ArrayBuffer>>();
  #whole: WeakRef<ArrayBuffer> | undefined;
  #pruneAt = 0;

  /** `registered` is the user's array, where the memory is theirs and outlives its registration. */
  constructor(
    readonly allocation: Allocation,
    readonly address: number,
    private readonly registered?: ArrayBufferView,
  ) {
    allocation.views = this;
    allocation.cleanup.invalidate = () => this.detach();
    if (registered) viewed.set(registered.buffer, { views: this });
  }

  /** Whether `array` is a view of memory that the driver owns. */
  static isView(array: ArrayBufferView): boolean {
    return viewed.get(array.buffer)?.owner !== undefined;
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
    let whole = this.#whole?.deref();
    if (!whole?.byteLength) {
      this.#whole = new WeakRef((whole = this.#buffer(0, allocation.bytes, owner)));
    }
    return new type.HostArray(whole, offset, length);
  }

  detach(): void {
    for (const reference of this.#buffers) {
      const buffer = reference.deref();
      if (buffer) detach(buffer);
    }
    this.#buffers.clear();
    this.allocation.runtime.exclusiveViews.delete(this);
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
    if (this.#buffers.size >= this.#pruneAt) {
      for (const held of this.#buffers) if (!held.deref()) this.#buffers.delete(held);
      this.#pruneAt = 2 * this.#buffers.size;
    }
    const buffer = viewAt(this.address + offset, bytes);
    this.#buffers.add(new WeakRef(buffer));
    viewed.set(buffer, { views: this, owner });
    return buffer;
  }
}
