import { ModelFileError, tooLarge, truncated } from '../errors';
import type { ByteSource } from './header';

/** The longest GGUF header. One with a vocabulary of 260,000 tokens has about 15 MB. */
export const MAX_GGUF_HEADER_BYTES = 256 * 2 ** 20;

const FIRST_READ_BYTES = 64 * 1024;
const WINDOW_BYTES = 2 ** 20;

/** Thrown, and caught in `repeat`, when a record runs past what has been read so far. */
const NEED_MORE = new Error('More of the header must be read');

/**
 * A position in a GGUF header, whose length is known only once it has been parsed. Fields are read
 * synchronously, since a header has millions, and the buffer grows between records.
 */
export class GgufCursor {
  position = 0;
  littleEndian = true;
  view: DataView = new DataView(new ArrayBuffer(0));
  #buffer = Buffer.alloc(0);
  #wanted = 0;

  /** Where the buffer starts in the file, if it keeps only what has not been parsed. */
  #origin: number | undefined;

  constructor(readonly source: ByteSource) {}

  /** The position in the file. */
  get fileOffset(): number {
    return (this.#origin ?? 0) + this.position;
  }

  /** A cursor that goes on from here through a small buffer, for records that are not read twice. */
  onwards(): GgufCursor {
    const next = new GgufCursor(this.source);
    next.littleEndian = this.littleEndian;
    next.#origin = this.fileOffset;
    return next;
  }

  /** Parses `count` records. One that meets the end of the buffer is started again with more. */
  async repeat(count: number, parseRecord: () => void): Promise<void> {
    let done = 0;
    while (done < count) {
      let start = this.position;
      try {
        for (; done < count; done++, start = this.position) parseRecord();
      } catch (error) {
        if (error !== NEED_MORE) throw error;
        this.position = start;
        await (this.#origin === undefined ? this.#grow() : this.#slide(this.#origin));
      }
    }
  }

  /** Steps over some bytes, and returns where they start. Read `view` only after calling it. */
  skip(bytes: number): number {
    const start = this.position;
    if (start + bytes > this.#buffer.length) {
      this.#checkRoom(start + bytes);
      this.#wanted = start + bytes;
      throw NEED_MORE;
    }
    this.position = start + bytes;
    return start;
  }

  u32(): number {
    return this.view.getUint32(this.skip(4), this.littleEndian);
  }

  /** Inexact past 2^53, which is past any size that a file can hold. */
  u64(): number {
    const { view, littleEndian } = this;
    const at = this.skip(8);
    const first = view.getUint32(at, littleEndian);
    const second = view.getUint32(at + 4, littleEndian);
    return littleEndian ? first + second * 2 ** 32 : first * 2 ** 32 + second;
  }

  /** Reads a count of things that each take `leastBytes`, refusing one that cannot fit. */
  count(leastBytes: number): number {
    const count = this.u64();
    this.#checkRoom(this.position + count * leastBytes);
    return count;
  }

  string(): string {
    const start = this.skip(this.u64());
    return this.#buffer.toString('utf8', start, this.position);
  }

  malformed(problem: string): ModelFileError {
    return new ModelFileError('MALFORMED', this.source.path, problem);
  }

  #checkRoom(endInBuffer: number): void {
    const end = (this.#origin ?? 0) + endInBuffer;
    if (end > this.source.bytes) throw truncated(this.source, 'header', end);
    if (end > MAX_GGUF_HEADER_BYTES) {
      throw tooLarge(this.source.path, "the header's size", end, MAX_GGUF_HEADER_BYTES);
    }
  }

  async #slide(oldOrigin: number): Promise<void> {
    const origin = oldOrigin + this.position;
    const usual = oldOrigin === origin ? FIRST_READ_BYTES : WINDOW_BYTES;
    const bytes = Math.min(
      Math.max(2 * (this.#wanted - this.position), usual),
      Math.min(this.source.bytes, MAX_GGUF_HEADER_BYTES) - origin,
    );
    if (bytes !== this.#buffer.length) this.#buffer = Buffer.allocUnsafeSlow(bytes);
    await this.source.read(origin, this.#buffer);
    this.#origin = origin;
    this.position = 0;
    this.view = new DataView(this.#buffer.buffer);
  }

  async #grow(): Promise<void> {
    const had = this.#buffer.length;
    const wanted = Math.max(this.#wanted, had * (had < 2 ** 22 ? 4 : 2), FIRST_READ_BYTES);
    const grown = Buffer.allocUnsafeSlow(
      Math.min(wanted, this.source.bytes, MAX_GGUF_HEADER_BYTES),
    );
    this.#buffer.copy(grown);
    await this.source.read(had, grown.subarray(had));
    this.#buffer = grown;
    this.view = new DataView(grown.buffer);
  }
}
