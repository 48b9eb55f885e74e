import type { Pointer } from '../../driver/abi';
import { CUtensorMapDataType } from '../../driver/generated/enums';
import { ptx } from '../code/ptx-code';
import type { Machine } from '../machine';
import { addressIn, read64s, readStructs, writeBytes } from '../pointers';
import { notSimulated, refuse } from '../refusal';
import type { Calls } from './calls';

/** By `CUtensorMapDataType`. The later types change values as they move them, or pack them. */
const ELEMENT_BYTES = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2];
/** By `CUtensorMapSwizzle`. */
const SWIZZLE_BYTES = [16, 32, 64, 128];

function check(what: string, holds: boolean): void {
  if (!holds) refuse('INVALID_VALUE', `A tensor map needs ${what}`);
}

const read32s = (pointer: Pointer, count: number) =>
  readStructs(pointer, 4, count).map((bytes) => bytes.readUInt32LE());
const allWithin = (values: number[], most: number) => values.every((n) => n >= 1 && n <= most);

export function tensorMapCalls(machine: Machine): Calls {
  return {
    cuTensorMapEncodeTiled(map, type, rank, data, extents, gaps, boxes, skips, ...modes) {
      const [interleave, swizzle, promotion, fill] = modes;
      if (machine.current().device.architecture < 90) {
        refuse('NOT_SUPPORTED', 'Tensor maps need compute capability 9.0');
      }
      const elementBytes = ELEMENT_BYTES[type] ?? notSimulated(`tensor map data type ${type}`);
      const swizzleBytes = SWIZZLE_BYTES[swizzle] ?? notSimulated(`tensor map swizzle ${swizzle}`);
      if (interleave !== 0) notSimulated('interleaved tensor maps');
      check('1 to 5 dimensions', allWithin([rank], 5));
      const [address, shape] = [addressIn(data), read64s(extents, rank)];
      const strides = [elementBytes, ...read64s(gaps, rank - 1)];
      const [box, steps] = [read32s(boxes, rank), read32s(skips, rank)];
      const rowBytes = box[0] * elementBytes;
      const isFloat = type >= CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
      const aligned = [address, rowBytes, ...strides.slice(1)].every((bytes) => bytes % 16 === 0);
      check('to be aligned to 64 bytes', addressIn(map) % 64 === 0);
      check('an address, strides and rows that are multiples of 16 bytes', aligned);
      check('extents from 1 to 2^32', allWithin(shape, 2 ** 32));
      check('strides below 2^40', Math.max(...strides) < 2 ** 40);
      check('a box of 1 to 256, in steps of 1 to 8', allWithin(box, 256) && allWithin(steps, 8));
      check('rows no wider than its swizzle', swizzle === 0 || rowBytes <= swizzleBytes);
      check('a known L2 promotion', promotion >= 0 && promotion <= 3);
      check('a fill of zero, or for floats NaN', fill === 0 || (fill === 1 && isFloat));
      const layout = { address, elementBytes, shape, strides, box, steps, swizzleBytes };
      writeBytes(map, ptx().encodeTensorMap({ ...layout, fillsWithNaN: fill === 1 }));
    },
  };
}
