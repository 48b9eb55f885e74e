import type { MemoryRegion } from '../launch';
import { NOT_A_NUMBER } from '../numeric/globals';

const [Buffer, Bytes, Halves, Words] = [ArrayBuffer, Uint8Array, Uint16Array, Int32Array];

/** The high words of generic addresses that are not global. Global addresses are below 2^48. */
export const Segment = {
  shared: 0x10001,
  local: 0x10002,
  param: 0x10003,
  /** The driver's part of a cooperative launch, which holds the grid's barrier. */
  workspace: 0x10004,
} as const;

/** What fresh shared and local memory holds, so that code which relies on zeros goes wrong. */
export const GARBAGE = 0xcd;

/** Views of a stretch of memory. Offsets from `first` up to `end` are valid. */
export class Window {
  readonly u8: Uint8Array;
  readonly u16: Uint16Array;
  readonly i32: Int32Array;
  /** The address of offset 0, which is a multiple of 4 so that aligned words line up. It starts as a double, or V8 would give windows two shapes. */
  readonly base: number = NOT_A_NUMBER;
  readonly first: number;
  readonly end: number;

  constructor(readonly region: MemoryRegion) {
    this.first = region.base & 3;
    this.end = this.first + region.length;
    this.base = region.base - this.first;
    const start = (region.byteOffset ?? 0) - this.first;
    this.u8 = new Bytes(region.buffer, start, this.end);
    this.u16 = new Halves(region.buffer, start, this.end >> 1);
    this.i32 = new Words(region.buffer, start, this.end >> 2);
  }

  static allocate(length: number, base = 0): Window {
    return new Window({ base, length, buffer: new Buffer(length) });
  }
}

export const NO_MEMORY = Window.allocate(0);
