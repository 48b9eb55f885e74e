import { addressOf } from '../native/host-memory';
import type { ParameterType } from '../types/parameter-type';
import { writeInteger64 } from '../types/scalar';

/** A kernel's parameters take at most 4 KiB on the drivers that cannot describe them. */
const LEGACY_PARAMETER_BYTES = 4096;

/** Native memory for one launch's arguments, and the table of pointers that `kernelParams` wants. */
export class ParameterBlock {
  readonly values: DataView;
  readonly bytes: Uint8Array;
  readonly offsets: number[] = [];
  /** A bigint, which koffi takes for a pointer sooner than a number. */
  readonly table: bigint;

  /** When the signature could not be checked, the block is padded for whatever the driver reads. */
  constructor(signature: readonly ParameterType[], checked: boolean) {
    let end = 0;
    for (const { bytes } of signature) {
      this.offsets.push(end);
      end += Math.ceil(bytes / 8) * 8;
    }
    const padding = checked ? 0 : LEGACY_PARAMETER_BYTES;
    const pointers = Math.max(1, signature.length + padding);
    this.values = new DataView(new ArrayBuffer(end + padding + pointers * 8));
    this.bytes = new Uint8Array(this.values.buffer, 0, end);
    const base = addressOf(new Uint8Array(this.values.buffer));
    for (let i = 0; i < pointers; i++) {
      writeInteger64(this.values, end + padding + i * 8, base + (this.offsets[i] ?? end));
    }
    this.table = BigInt(base + end + padding);
  }
}
