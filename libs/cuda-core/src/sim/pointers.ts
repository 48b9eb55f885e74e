import type { FieldLayout, Integer64, Pointer, Text } from '../driver/abi';
import { addressOf, textAt } from '../native/host-memory';
import { libc } from '../native/libc';
import { hex, refuse } from './refusal';

/** No process maps its first page, so an address in it is a null pointer plus an offset. */
const FIRST_MAPPED_ADDRESS = 4096;

const isView = ArrayBuffer.isView;
const word = new DataView(new ArrayBuffer(8));
const wordBytes = new Uint8Array(word.buffer);

/** Whether an optional pointer argument was left out. */
export function isNull(pointer: Text): boolean {
  return pointer === null || pointer === 0 || pointer === 0n;
}

/** The address that a pointer argument holds. */
export function addressIn(pointer: Pointer): number {
  return isView(pointer) ? addressOf(pointer) : Number(pointer);
}

/** Refuses a pointer through which the real driver would corrupt memory or crash. */
export function checkPointer(pointer: Pointer, bytes: number): void {
  if (!isView(pointer)) {
    if (Number(pointer) >= FIRST_MAPPED_ADDRESS) return;
    refuse('INVALID_VALUE', `A required pointer is ${hex(pointer ?? 0)}`);
  }
  if (pointer.byteLength < bytes) {
    refuse('INVALID_VALUE', `${bytes} bytes do not fit in a view of ${pointer.byteLength}`);
  }
}

/** Fills `into` from behind a pointer. No view of native memory is made: each has a finalizer. */
export function readInto(into: Uint8Array, pointer: Pointer): void {
  checkPointer(pointer, into.length);
  if (isView(pointer)) into.set(new Uint8Array(pointer.buffer, pointer.byteOffset, into.length));
  else libc().memcpy(into, pointer, into.length);
}

/** A copy of the bytes behind a pointer. */
export function readBytes(pointer: Pointer, bytes: number): Buffer {
  const copy = Buffer.allocUnsafe(bytes);
  readInto(copy, pointer);
  return copy;
}

/** Stores bytes through a pointer. */
export function writeBytes(pointer: Pointer, bytes: Uint8Array): void {
  checkPointer(pointer, bytes.length);
  if (isView(pointer)) new Uint8Array(pointer.buffer, pointer.byteOffset, bytes.length).set(bytes);
  else libc().memcpy(pointer, bytes, bytes.length);
}

/** Stores an `int`, an `unsigned` or an enum. */
export function write32(pointer: Pointer, value: number): void {
  word.setInt32(0, value, true);
  writeBytes(pointer, wordBytes.subarray(0, 4));
}

/** Stores a `float`. */
export function writeFloat(pointer: Pointer, value: number): void {
  word.setFloat32(0, value, true);
  writeBytes(pointer, wordBytes.subarray(0, 4));
}

/** Stores a handle, an address or a `size_t`. */
export function write64(pointer: Pointer, value: Integer64): void {
  word.setBigUint64(0, BigInt(value), true);
  writeBytes(pointer, wordBytes);
}

/** Stores what `create` returns. The pointer is checked first, so that a bad one leaks nothing. */
export function writeCreated(pointer: Pointer, create: () => number): void {
  checkPointer(pointer, 8);
  write64(pointer, create());
}

/** The entries of an array of pointers or `size_t`. */
export function read64s(pointer: Pointer, count: number): number[] {
  if (count === 0) return [];
  const bytes = readBytes(pointer, count * 8);
  return Array.from({ length: count }, (_, index) => Number(bytes.readBigUInt64LE(index * 8)));
}

/** Copies of the entries of an array of structs. */
export function readStructs(pointer: Pointer, size: number, count: number): Buffer[] {
  if (count === 0) return [];
  const bytes = readBytes(pointer, size * count);
  return Array.from({ length: count }, (_, at) => bytes.subarray(at * size, (at + 1) * size));
}

/** An unsigned integer, enum or pointer member of a struct. */
export function field(struct: Buffer, { offset, size }: FieldLayout): number {
  return size === 8 ? Number(struct.readBigUInt64LE(offset)) : struct.readUIntLE(offset, size);
}

/** The string behind a `const char *`. */
export function readText(text: Text): string {
  if (typeof text === 'string') return text;
  checkPointer(text, 1);
  if (!isView(text)) return textAt(Number(text ?? 0));
  const bytes = Buffer.from(text.buffer, text.byteOffset, text.byteLength);
  const end = bytes.indexOf(0);
  if (end < 0) refuse('INVALID_VALUE', 'The text does not end with a zero byte');
  return bytes.toString('utf8', 0, end);
}

/** Stores as much of a string as fits with its terminator, and returns the bytes of text stored. */
export function writeText(pointer: Pointer, capacity: number, text: string): number {
  if (capacity <= 0) refuse('INVALID_VALUE', `A text buffer cannot hold ${capacity} bytes`);
  const bytes = Buffer.alloc(Math.min(capacity, Buffer.byteLength(text) + 1));
  const written = bytes.write(text, 0, bytes.length - 1);
  writeBytes(pointer, bytes);
  return written;
}

const staticTexts = new Map<string, Buffer>();

/** The address of a C string that lasts as long as the thread. */
export function staticText(text: string): number {
  const bytes = staticTexts.get(text) ?? Buffer.from(`${text}\0`);
  staticTexts.set(text, bytes);
  return addressOf(bytes);
}
