import { libc } from '../../native/libc';
import type { Device } from '../device';
import { addressIn } from '../pointers';
import type { Span, Task, Work } from '../queue/work';
import { hex, refuse } from '../refusal';
import type { AddressSpace } from './address-space';
import { type Allocation, deviceOf } from './allocation';

/** How much is moved in one step, so that a large copy does not hold up the event loop. */
const STEP_BYTES = 2 ** 21;
const STUCK_BYTE = 0x11234;
const STUCK_BIT = 1 << 4;

/** One end of a copy: a place in an allocation, or pageable memory that the driver does not know. */
export type Place =
  | { readonly allocation: Allocation; readonly offset: number }
  | { readonly allocation?: undefined; readonly pageable: ArrayBufferView | number };

/** The rows of a fill. */
export interface FillShape {
  /** One element, as it lies in memory. */
  readonly pattern: Uint8Array;
  readonly rowBytes: number;
  readonly rows: number;
  readonly pitch: number;
}

/** The native address of a byte of a place, and of its shadow. It must be usable now. */
function locate(place: Place, at: number): { native: number; shadow?: number } {
  if (!place.allocation) return { native: addressIn(place.pageable) + at };
  const { allocation } = place;
  const { native, shadow, label, address } = allocation;
  const state = allocation.usable === 0 ? 'freed' : allocation.state;
  if (state !== 'live') {
    const when = state === 'freed' ? 'after it was freed' : 'before its stream had made it';
    const details = { kind: state === 'freed' ? 'use-after-free' : 'out-of-bounds' };
    const message = `A copy or fill used the ${label} at ${hex(address)} ${when}`;
    refuse('ILLEGAL_ADDRESS', message, { ...details, address: BigInt(address + place.offset) });
  }
  const from = address + place.offset + at;
  if (allocation.mappings?.allow(from, 1, false) === false) {
    const details = { kind: 'use-after-free', address: BigInt(from) };
    refuse('ILLEGAL_ADDRESS', `A copy or fill used ${hex(from)} after it was unmapped`, details);
  }
  const wraps = deviceOf(allocation)?.defects.has('copy-offsets-wrap');
  const offset = wraps ? (place.offset + at) % 2 ** 32 : place.offset + at;
  return { native: native + offset, shadow: shadow && shadow + offset };
}

function spanOf(place: Place, bytes: number, writes: boolean): Span[] {
  if (!place.allocation) return [];
  return [{ address: place.allocation.address + place.offset, bytes, writes }];
}

function withoutTail(bytes: number, dropped: boolean): number {
  return dropped && bytes > 16 ? bytes - (bytes % 16) : bytes;
}

function vanishes(to: Place, from: Place): boolean {
  const [target, source] = [to, from].map(({ allocation }) => allocation && deviceOf(allocation));
  if (!target || !source?.isPeerOf(target)) return false;
  return [target, source].some(({ defects }) => defects.has('peer-copies-vanish'));
}

export function copyWork(device: Device, to: Place, from: Place, bytes: number): Work {
  const total = withoutTail(bytes, device.defects.has('copy-tail-dropped'));
  function* start(): Task {
    if (vanishes(to, from)) return;
    for (let at = 0; at < total; at += STEP_BYTES) {
      if (at > 0) yield 'busy';
      const step = Math.min(STEP_BYTES, total - at);
      const [target, source] = [locate(to, at), locate(from, at)];
      libc().memmove(target.native, source.native, step);
      if (target.shadow && source.shadow) libc().memmove(target.shadow, source.shadow, step);
      else if (target.shadow) libc().memset(target.shadow, 1, step);
    }
  }
  const ends = (): [number, number] => [locate(to, 0).native, locate(from, 0).native];
  const written = spanOf(to, total, true).map((span) => ({ ...span, ends }));
  const spans = [...written, ...spanOf(from, total, false)];
  return { kind: 'copy', name: 'a copy', spans, start };
}

export function fillWork(device: Device, to: Place, shape: FillShape): Work {
  const { pattern, rows, pitch } = shape;
  const rowBytes = withoutTail(shape.rowBytes, device.defects.has('fill-tail-dropped'));
  function* start(): Task {
    const uniform = pattern.every((byte) => byte === pattern[0]);
    const source = uniform ? undefined : Buffer.alloc(Math.min(rowBytes, STEP_BYTES), pattern);
    let effort = 0;
    for (let row = 0; row < rows; row++) {
      for (let at = 0; at < rowBytes; at += STEP_BYTES) {
        if (effort >= STEP_BYTES) yield 'busy';
        const step = Math.min(STEP_BYTES, rowBytes - at);
        // A short row costs a native call, which is worth about a thousand bytes.
        effort = (effort % STEP_BYTES) + Math.max(step, 1024);
        const { native, shadow } = locate(to, row * pitch + at);
        if (source) libc().memcpy(native, source, step);
        else libc().memset(native, pattern[0], step);
        if (shadow) libc().memset(shadow, 1, step);
      }
    }
  }
  const spans = spanOf(to, pitch === rowBytes ? rows * rowBytes : rowBytes, true);
  return { kind: 'fill', name: 'a fill', spans, start };
}

/** Imitates a memory cell that will not clear, by setting it again after any work. */
export function setStuckBits(space: AddressSpace, device: Device): void {
  const cell = Buffer.alloc(1);
  for (const allocation of space.unreleased()) {
    if (deviceOf(allocation) !== device || allocation.bytes <= STUCK_BYTE) continue;
    libc().memcpy(cell, allocation.native + STUCK_BYTE, 1);
    libc().memset(allocation.native + STUCK_BYTE, cell[0] | STUCK_BIT, 1);
  }
}
