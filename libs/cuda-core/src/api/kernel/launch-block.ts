import { CUlaunchAttributeID } from '../../driver/generated/enums';
import { CUlaunchAttribute, CUlaunchConfig } from '../../driver/generated/structs';
import { addressOf } from '../../native/host-memory';
import { roundUp } from '../../base/round-up';
import type { ParameterType } from '../types/parameter-type';
import { writeInteger64 } from '../../base/integer64';
import type { Extent3 } from './launch-shape';

/** A kernel's parameters take at most 4 KiB on the drivers that cannot describe them. */
const LEGACY_PARAMETER_BYTES = 4096;

const { fields } = CUlaunchConfig;
const GRID = fields.gridDimX.offset / 4;
const BLOCK = fields.blockDimX.offset / 4;
const SHARED = fields.sharedMemBytes.offset / 4;
const ATTRIBUTE_COUNT = fields.numAttrs.offset / 4;
const ATTRIBUTES_START = CUlaunchConfig.size;
const ARGUMENTS_START = ATTRIBUTES_START + 3 * CUlaunchAttribute.size;

/**
 * Native memory for one launch: a `CUlaunchConfig`, its attributes, the arguments, and the table of
 * pointers to them. Writing the shape here costs less than having koffi convert it.
 */
export class LaunchBlock {
  readonly values: DataView;
  /** Where each argument goes in `values`. */
  readonly offsets: number[] = [];
  readonly config: number;
  readonly table: number;
  readonly #words: Uint32Array;
  #stream = 0;

  /** When the signature could not be checked, the block is padded for whatever the driver reads. */
  constructor(signature: readonly ParameterType[], checked: boolean) {
    let end = ARGUMENTS_START;
    for (const { bytes } of signature) {
      this.offsets.push(end);
      end += roundUp(bytes, 8);
    }
    const padding = checked ? 0 : LEGACY_PARAMETER_BYTES;
    const pointers = Math.max(1, signature.length + padding);
    this.values = new DataView(new ArrayBuffer(end + padding + pointers * 8));
    this.#words = new Uint32Array(this.values.buffer, 0, end / 4);
    this.config = addressOf(this.#words);
    this.#pointAtAttributes();
    this.table = this.config + end + padding;
    for (let i = 0; i < pointers; i++) {
      writeInteger64(this.values, end + padding + i * 8, this.config + (this.offsets[i] ?? end));
    }
  }

  /** Starts a launch with no attributes. Hot path. */
  setShape(grid: Extent3, block: Extent3, sharedBytes: number, stream: number): void {
    const words = this.#words;
    words[GRID] = grid.x;
    words[GRID + 1] = grid.y;
    words[GRID + 2] = grid.z;
    words[BLOCK] = block.x;
    words[BLOCK + 1] = block.y;
    words[BLOCK + 2] = block.z;
    words[SHARED] = sharedBytes;
    words[ATTRIBUTE_COUNT] = 0;
    if (stream === this.#stream) return;
    writeInteger64(this.values, fields.hStream.offset, (this.#stream = stream));
  }

  setCooperative(): void {
    this.#addAttribute(CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1);
  }

  setProgrammatic(): void {
    this.#addAttribute(
      CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
      1,
    );
  }

  setCluster({ x, y, z }: Extent3): void {
    this.#addAttribute(CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, x, y, z);
  }

  save(): Uint32Array {
    return this.#words.slice();
  }

  /** Takes over a launch that another block saved. */
  restore(saved: Uint32Array): this {
    this.#words.set(saved);
    this.#pointAtAttributes();
    return this;
  }

  #pointAtAttributes(): void {
    writeInteger64(this.values, fields.attrs.offset, this.config + ATTRIBUTES_START);
  }

  #addAttribute(id: number, x: number, y = 0, z = 0): void {
    const start = ATTRIBUTES_START + this.#words[ATTRIBUTE_COUNT]++ * CUlaunchAttribute.size;
    this.#words[(start + CUlaunchAttribute.fields.id.offset) / 4] = id;
    const value = (start + CUlaunchAttribute.fields.value.offset) / 4;
    this.#words[value] = x;
    this.#words[value + 1] = y;
    this.#words[value + 2] = z;
  }
}
