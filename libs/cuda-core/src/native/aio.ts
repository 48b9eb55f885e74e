import { writeInteger64 } from '../types/scalar';
import { viewAt } from './host-memory';
import { koffi } from './koffi';
import { bindProcessFunction, libc } from './libc';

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
export const EINPROGRESS = 115;
const F_DUPFD_CLOEXEC = 1030;

export interface Aio {
  read(control: number): number;
  /** Does the reads, all at once, and waits for them. */
  readAll(controls: readonly ControlBlock[]): void;
  error(control: number): number;
  result(control: number): number;
  /** Another descriptor for the same open file, or -1. */
  duplicate(fd: number): number;
  close(fd: number): void;
  errno(): number;
}

/** glibc's asynchronous reads, or nothing on another C library. */
export function bindAio(): Aio | undefined {
  try {
    bindProcessFunction('gnu_get_libc_version', 'const char *', []);
  } catch {
    return undefined;
  }
  // The functions moved into libc with glibc 2.34, and are still found through librt.
  const rt = koffi().load('librt.so.1');
  const fcntl = bindProcessFunction<(...args: number[]) => number>('fcntl', 'int', [
    'int',
    'int',
    'int',
  ]);
  const list = rt.func('lio_listio', 'int', ['int', 'void *', 'int', 'void *']);
  const error: Aio['error'] = rt.func('aio_error', 'int', ['uintptr_t']);
  return {
    readAll(controls) {
      const addresses = BigUint64Array.from(controls, ({ address }) => BigInt(address));
      // A signal can end the wait early, and the blocks must not be reused until they are done.
      list(LIO_WAIT, addresses, addresses.length, null);
      while (controls.some(({ address }) => error(address) === EINPROGRESS));
    },
    read: rt.func('aio_read', 'int', ['uintptr_t']),
    error,
    result: rt.func('aio_return', 'intptr_t', ['uintptr_t']),
    duplicate: (fd) => fcntl(fd, F_DUPFD_CLOEXEC, 0),
    close: bindProcessFunction('close', 'int', ['int']),
    errno: () => koffi().errno(),
  };
}

/** One `struct aiocb`. It is never freed: a thread may still write to it as a worker is torn down. */
export class ControlBlock {
  readonly address = libc().calloc(1, AIOCB.size);
  readonly #fields = new DataView(viewAt(this.address, AIOCB.size));

  describe(fd: number, fileOffset: number, bytes: number, to: number): void {
    const { offsets } = AIOCB;
    this.#fields.setInt32(offsets.aio_fildes, fd, true);
    this.#fields.setInt32(offsets['aio_sigevent.sigev_notify'], SIGEV_NONE, true);
    writeInteger64(this.#fields, offsets.aio_buf, to);
    writeInteger64(this.#fields, offsets.aio_nbytes, bytes);
    writeInteger64(this.#fields, offsets.aio_offset, fileOffset);
  }

  /** A hint to call `aio_error`, which takes the lock that the reading threads need. */
  get looksFinished(): boolean {
    return this.#fields.getInt32(AIOCB.offsets.__error_code, true) !== EINPROGRESS;
  }
}
