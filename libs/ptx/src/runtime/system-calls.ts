import { locate } from './access';
import { formatPrintf } from './printf';
import { AccessSite, type Site } from './site';
import type { Thread } from './thread';

/** A function that the driver supplies. It gets the local addresses of its result and arguments. */
interface SystemCall {
  /** The size of its result, if it has one, and of each argument. */
  readonly slots: readonly number[];
  readonly run: (thread: Thread, site: Site, ...slots: number[]) => void;
}

function slotValue({ local }: Thread, slot: number): bigint {
  return (BigInt(local.i32[(slot >> 2) + 1] >>> 0) << 32n) | BigInt(local.i32[slot >> 2] >>> 0);
}

/** Reads memory through generic addresses, with the usual checks. */
class Reader {
  private readonly site: AccessSite;

  constructor(
    private readonly thread: Thread,
    site: Site,
  ) {
    this.site = new AccessSite(site, { size: 1, reads: true, writes: false, generic: true });
  }

  bytes(address: bigint, isEnd: (index: number, previous?: number) => boolean): Buffer {
    const [low, high] = [Number(address & 0xffffffffn) | 0, Number(address >> 32n) | 0];
    const found: number[] = [];
    while (!isEnd(found.length, found.at(-1))) {
      const offset = locate(this.thread, this.site, low, high, found.length);
      found.push(this.site.window.u8[offset]);
    }
    return Buffer.from(found);
  }

  /** A C string, one byte to a character. */
  text(address: bigint, maxLength = Infinity): string {
    const bytes = this.bytes(address, (index, previous) => index >= maxLength || previous === 0);
    return bytes.toString('latin1').replace(/\0$/, '');
  }
}

function decodeUtf8(bytes: string): string {
  return Buffer.from(bytes, 'latin1').toString();
}

function vprintf(thread: Thread, site: Site, result: number, format: number, list: number): void {
  const reader = new Reader(thread, site);
  const formatAddress = slotValue(thread, format);
  let cursor = slotValue(thread, list);
  let count = formatAddress ? 0 : -1;
  const next = (size: 4 | 8) => {
    const address = (cursor + BigInt(size - 1)) & -BigInt(size);
    const bytes = reader.bytes(address, (index) => index === size);
    cursor = address + BigInt(size);
    count++;
    return size === 8 ? bytes.readBigUInt64LE() : BigInt(bytes.readUInt32LE());
  };
  if (formatAddress) {
    const text = formatPrintf(reader.text(formatAddress), { next, text: reader.text.bind(reader) });
    thread.grid.options.print?.(decodeUtf8(text), 'stdout');
  }
  // Unlike C's, it returns the number of arguments.
  thread.local.i32[result >> 2] = count;
}

function assertFail(thread: Thread, site: Site, ...slots: number[]): void {
  const reader = new Reader(thread, site);
  const [condition, file, caller] = [slots[0], slots[1], slots[3]].map((slot) =>
    decodeUtf8(reader.text(slotValue(thread, slot))),
  );
  const { block, x, y, z } = thread;
  const place = `${file}:${thread.local.i32[slots[2] >> 2]}: ${caller}`;
  const who = `block: [${block.x},${block.y},${block.z}], thread: [${x},${y},${z}]`;
  const failure = `Assertion \`${condition}\` failed`;
  thread.grid.options.print?.(`${place}: ${who} ${failure}.\n`, 'stderr');
  throw thread.fault(site, 'assert', `${failure} at ${place}`);
}

function malloc(thread: Thread, _: Site, result: number, size: number): void {
  const address = thread.grid.options.heap?.allocate(Number(slotValue(thread, size))) ?? 0;
  thread.local.i32.set([address, address / 2 ** 32], result >> 2);
}

function free(thread: Thread, site: Site, pointer: number): void {
  const address = slotValue(thread, pointer);
  if (address === 0n) return;
  if (!thread.grid.options.heap?.free(Number(address))) {
    const problem = `free() of 0x${address.toString(16)}, which is not a live result of malloc()`;
    throw thread.fault(site, 'use-after-free', problem, { space: 'global', address });
  }
  thread.grid.forgetMemory();
}

export const SYSTEM_CALLS: ReadonlyMap<string, SystemCall> = new Map([
  ['vprintf', { slots: [4, 8, 8], run: vprintf }],
  ['__assertfail', { slots: [8, 8, 4, 8, 8], run: assertFail }],
  ['malloc', { slots: [8, 8], run: malloc }],
  ['free', { slots: [8], run: free }],
]);

/** Stops the kernel, for `trap` or for an indexed branch with no such target. */
export function raise(thread: Thread, site: Site, isTrap: boolean): never {
  if (isTrap) throw thread.fault(site, 'trap', 'Trap');
  throw thread.fault(site, 'illegal-instruction', 'Branch index out of range');
}
