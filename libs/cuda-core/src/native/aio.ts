import { writeInteger64 } from '../base/integer64';
import { closeDescriptor, duplicateDescriptor } from './descriptors';
import { viewAt } from './host-memory';
import { koffi, withKoffi } from './koffi';
import { leftovers } from './leftovers';
import { hasGlibc, libc } from './libc';

/** glibc's `struct aiocb` on 64-bit Linux. A test checks it against the C compiler. */
export const AIOCB = {
  size: 168,
  offsets: {
    aio_fildes: 0,
    aio_buf: 16,
    aio_nbytes: 24,
    'aio_sigevent.sigev_notify': 44,
    __error_code: 112,
    aio_offset: 128,
  },
} as const;

export const SIGEV_NONE = 1;
export const LIO_WAIT = 0;
export const LIO_NOWAIT = 1;
export const EAGAIN = 11;
export const EINPROGRESS = 115;

export interface Aio {
  /** Starts reads. Their threads share one lock, which this takes once for them all. */
  start(controls: readonly ControlBlock[]): void;
  /** Does the reads, all at once, and waits for them. */
  readAll(controls: readonly ControlBlock[]): void;
  /** Takes that lock, after which no thread is touching a block that was seen to have ended. */
  error(control: number): number;
  result(control: number): number;
  /** Another descriptor for the same open file, or -1. */
  duplicate(fd: number): number;
  close(fd: number): void;
  errno(): number;
}

/** glibc's asynchronous reads, or nothing on another C library. */
export function bindAio(): Aio | undefined {
  if (!hasGlibc()) return undefined;
  // The functions moved into libc with glibc 2.34, and are still found through librt.
  const library = withKoffi(({ load }) => load('librt.so.1'));
  const rt = {
    func: (name: string, result: string, parameters: string[]) =>
      withKoffi(() => library.func(name, result, parameters)),
  };
  const list = rt.func('lio_listio', 'int', ['int', 'void *', 'int', 'void *']);
  const error: Aio['error'] = rt.func('aio_error', 'int', ['uintptr_t']);
  let addresses = new DataView(new ArrayBuffer(0));
  const submit = (mode: number, controls: readonly ControlBlock[]) => {
    const bytes = 8 * controls.length;
    if (addresses.byteLength < bytes) addresses = new DataView(new ArrayBuffer(2 * bytes));
    controls.forEach(({ address }, i) => writeInteger64(addresses, 8 * i, address));
    // Each block says how its own read fared, so the result adds nothing.
    list(mode, addresses.buffer, controls.length, null);
  };
  return {
    start: (controls) => submit(LIO_NOWAIT, controls),
    readAll(controls) {
      submit(LIO_WAIT, controls);
      // A signal can end the wait early, and the blocks must not be reused until they are done.
      while (controls.some(({ address }) => error(address) === EINPROGRESS));
    },
    error,
    result: rt.func('aio_return', 'intptr_t', ['uintptr_t']),
    duplicate: (fd) => leftovers.addDescriptor(duplicateDescriptor(fd)),
    close(fd) {
      leftovers.delete('descriptor', fd);
      closeDescriptor(fd);
    },
    errno: () => koffi().errno(),
  };
}

/** One `struct aiocb`. It outlives its worker, since a thread may still write to it. */
export class ControlBlock {
  readonly address = libc().calloc(1, AIOCB.size);
  readonly #fields = new DataView(viewAt(this.address, AIOCB.size));

  constructor() {
    leftovers.add('read', this.address);
  }

  describe(fd: number, fileOffset: number, bytes: number, to: number): this {
    const { offsets } = AIOCB;
    this.#fields.setInt32(offsets.aio_fildes, fd, true);
    this.#fields.setInt32(offsets['aio_sigevent.sigev_notify'], SIGEV_NONE, true);
    // glibc leaves this as it is when it has no memory to queue the read.
    this.#fields.setInt32(offsets.__error_code, EAGAIN, true);
    writeInteger64(this.#fields, offsets.aio_buf, to);
    writeInteger64(this.#fields, offsets.aio_nbytes, bytes);
    writeInteger64(this.#fields, offsets.aio_offset, fileOffset);
    return this;
  }

  /** What `aio_error` would say, without its lock: `EINPROGRESS`, 0, or why the read failed. */
  get status(): number {
    return this.#fields.getInt32(AIOCB.offsets.__error_code, true);
  }
}
