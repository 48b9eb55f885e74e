import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { constants } from 'node:os';
import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import { invalid, throwIfAborted } from '../base/checks';
import { roundUp } from '../base/round-up';
import { addressOf } from '../native/host-memory';
import { checked, O_CLOEXEC, O_NONBLOCK, orThrow, system, tracked } from './system-calls';

/** Open descriptors, and text that says what they are. */
export interface DescriptorMessage {
  /** It may arrive with spaces before it, which carried the descriptors. */
  readonly text: string;
  /** Close them with `fs.closeSync`. */
  readonly fds: readonly number[];
}

/** A socket that hands out descriptors. Make one with {@link serveDescriptors}. */
export interface DescriptorServer {
  /** Frees its name and its descriptors. It does not keep the process alive meanwhile. */
  close(): void;
}

const [AF_UNIX, SOCK_STREAM, SOL_SOCKET, SCM_RIGHTS, SO_PEERCRED] = [1, 1, 1, 1, 17];
const [MSG_CTRUNC, MSG_NOSIGNAL, MSG_CMSG_CLOEXEC] = [0x8, 0x4000, 0x40000000];
const MAX_NAME_BYTES = 107;
/** The kernel's `SCM_MAX_FD`. */
const FDS_AT_ONCE = 253;
/** `struct cmsghdr`. This and the layouts below are those of 64-bit Linux. */
const CONTROL_HEADER_BYTES = 16;
const RECEIVED_AT_ONCE = 256 * 1024;
const SLOW_CLIENT_MS = 10_000;
/** An answer usually comes within this time, which is shorter than a timer's. */
const EAGER_MS = 5;

/** A name in the abstract namespace, which leaves no file behind when its process is killed. */
function socketAddress(name: string): Buffer {
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw invalid("A socket's name", `at most ${MAX_NAME_BYTES} bytes`, name);
  }
  return Buffer.concat([Buffer.of(AF_UNIX, 0, 0), Buffer.from(name)]);
}

const newSocket = () => checked('socket', AF_UNIX, SOCK_STREAM | O_NONBLOCK | O_CLOEXEC, 0);

function peerIsThisUser(socket: number): boolean {
  const credentials = new Uint32Array(3);
  const size = Uint32Array.of(credentials.byteLength);
  checked('getsockopt', socket, SOL_SOCKET, SO_PEERCRED, credentials, size);
  return credentials[1] === process.geteuid?.();
}

/** A `struct msghdr`, then its one `struct iovec`, its control message and its data. */
class MessageHeader {
  readonly bytes: Buffer;
  readonly control: Buffer;
  readonly data: Buffer;

  constructor(fdCount: number, dataBytes: number) {
    const [vectorAt, controlAt] = [56, 72];
    const dataAt = controlAt + CONTROL_HEADER_BYTES + roundUp(4 * fdCount, 8);
    this.bytes = Buffer.from(new ArrayBuffer(dataAt + dataBytes));
    this.control = this.bytes.subarray(controlAt, dataAt);
    this.data = this.bytes.subarray(dataAt);
    const base = addressOf(this.bytes);
    const header = [0, 0, base + vectorAt, 1, base + controlAt, this.control.length, 0];
    [...header, base + dataAt, dataBytes].forEach((word, i) =>
      this.bytes.writeBigUInt64LE(BigInt(word), 8 * i),
    );
  }

  set fds(fds: readonly number[]) {
    const words = [CONTROL_HEADER_BYTES + 4 * fds.length, 0, SOL_SOCKET, SCM_RIGHTS, ...fds];
    words.forEach((word, i) => this.control.writeInt32LE(word, 4 * i));
  }

  get fds(): number[] {
    const length = Math.max(0, this.control.readInt32LE(0) - CONTROL_HEADER_BYTES) / 4;
    return Array.from({ length }, (_, i) => this.control.readInt32LE(CONTROL_HEADER_BYTES + 4 * i));
  }

  get lostFds(): boolean {
    return (this.bytes.readInt32LE(48) & MSG_CTRUNC) !== 0;
  }
}

function answer(connection: Socket, { text, fds }: DescriptorMessage): void {
  // Node has no public name for a socket's descriptor.
  const socket = (connection as Socket & { _handle: { fd: number } })._handle.fd;
  if (!peerIsThisUser(socket)) return void connection.destroy();
  for (let first = 0; first < fds.length; first += FDS_AT_ONCE) {
    const batch = fds.slice(first, first + FDS_AT_ONCE);
    const header = new MessageHeader(batch.length, 1);
    header.fds = batch;
    header.data.write(' ');
    checked('sendmsg', socket, header.bytes, MSG_NOSIGNAL);
  }
  connection.end(text, () => connection.destroy());
}

/** Node 20 would pad the name with zeros, and later releases would not. */
function boundSocket(name: string): number {
  const address = socketAddress(name);
  const fd = newSocket();
  const result = system('bind', fd, address, address.length);
  if (result < 0) system('close', fd);
  orThrow('bind', result);
  return fd;
}

/**
 * Sends a message to each process of this user that connects to a Unix socket in the abstract
 * namespace, then hangs up. Other users get nothing.
 *
 * @param fds - Descriptors that Node did not open, such as those of exported memory. They are
 *   taken over one by one, and closed with the server, on failure, or when this thread ends.
 * @throws The system's error, such as `EADDRINUSE`.
 */
export async function serveDescriptors(
  name: string,
  text: string,
  fds: Iterable<number>,
): Promise<DescriptorServer> {
  const owned: number[] = [];
  const server = createServer({ pauseOnConnect: true }, (connection) => {
    const drop = () => connection.destroy();
    connection.on('error', drop).setTimeout(SLOW_CLIENT_MS, drop);
    try {
      answer(connection, { text, fds: owned });
    } catch {
      drop();
    }
  });
  const close = () => {
    server.close();
    for (const fd of owned.splice(0)) closeSync(fd);
  };
  try {
    for (const fd of fds) owned.push(tracked(fd));
    await once(server.listen({ fd: boundSocket(name), exclusive: true }), 'listening');
  } catch (error) {
    close();
    throw error;
  }
  // A failure to accept, as for lack of descriptors, reaches the client as a hang-up.
  server.on('error', () => undefined).unref();
  return { close };
}

/**
 * Gets the message of a {@link serveDescriptors}.
 *
 * @throws `ECONNREFUSED` if nobody has that name, and `EACCES` if another user has.
 */
export async function receiveDescriptors(
  name: string,
  signal?: AbortSignal,
): Promise<DescriptorMessage> {
  const address = socketAddress(name);
  const socket = tracked(newSocket());
  const start = performance.now();
  const whenReady = async (call: 'connect' | 'recvmsg', bytes: Buffer, last: number) => {
    for (;;) {
      throwIfAborted(signal);
      const result = system(call, socket, bytes, last);
      if (result !== -constants.errno.EAGAIN) return orThrow(call, result);
      await (performance.now() - start < EAGER_MS ? nextTurn() : delay(1));
    }
  };
  const chunks: Buffer[] = [];
  const fds: number[] = [];
  try {
    await whenReady('connect', address, address.length);
    if (!peerIsThisUser(socket)) orThrow('connect', -constants.errno.EACCES);
    for (;;) {
      const header = new MessageHeader(FDS_AT_ONCE, RECEIVED_AT_ONCE);
      const bytes = await whenReady('recvmsg', header.bytes, MSG_CMSG_CLOEXEC);
      const raw = header.fds;
      try {
        while (raw.length > 0) fds.push(tracked(raw.shift() as number));
      } finally {
        for (const fd of raw) system('close', fd);
      }
      if (header.lostFds) orThrow('recvmsg', -constants.errno.EMFILE);
      if (bytes === 0) return { text: Buffer.concat(chunks).toString(), fds };
      chunks.push(header.data.subarray(0, bytes));
    }
  } catch (error) {
    for (const fd of fds) closeSync(fd);
    throw error;
  } finally {
    closeSync(socket);
  }
}
