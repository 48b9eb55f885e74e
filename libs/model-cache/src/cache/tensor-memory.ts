import { ArgumentError, DeviceSlice, type ScalarName, type ScalarType } from '@warpline/cuda-core';
import { quote } from '../errors';
import type { Tensor } from '../tensor';

/**
 * A tensor's bytes on a device. `as` refuses a signed or floating-point type other than the tensor's
 * own. Unsigned types give the raw bits, and `as(u8)` gives memory that can be viewed as anything.
 */
export interface TensorMemory extends DeviceSlice<'u8'> {
  /** The tensor's name. */
  readonly name: string;
  /** The format's name for its element type, such as `F16` or `Q4_K`. */
  readonly dtype: string;
  /** Its dimensions, outermost first. */
  readonly shape: readonly number[];
}

/** Types whose every part is of that type too, unlike a quantised one with its scales. */
const PLAIN_DTYPE = /^(?:I|B?F)\d+$/;

/** Makes memory refuse to be viewed as another type than a tensor's. */
function guarded(memory: DeviceSlice<'u8'>, name: string, dtype: string): DeviceSlice<'u8'> {
  const { as, slice } = DeviceSlice.prototype as DeviceSlice<'u8'>;
  memory.as = <U extends ScalarName>(type: ScalarType<U>) => {
    const own = dtype === 'C64' ? 'f32' : dtype.toLowerCase();
    if (!/^(?:i|b?f)\d/.test(type?.name) || type.name === own)
      return as.call(memory, type) as DeviceSlice<U>;
    const message = `Tensor ${quote(name)} holds ${quote(dtype)}, not ${type.name}. To read its bits as that anyway, use as(u8) first`;
    throw new ArgumentError('INVALID_ARGUMENT', message, type);
  };
  memory.slice = (start, end) => {
    const part = slice.call(memory, start, end);
    return PLAIN_DTYPE.test(dtype) ? guarded(part, name, dtype) : part;
  };
  return memory;
}

/** Gives a new slice the type and shape of its range, if that is a tensor. */
export function withType(memory: DeviceSlice<'u8'>, range: object): DeviceSlice<'u8'> {
  const { name = '', dtype, shape } = range as Partial<Tensor>;
  return dtype ? Object.assign(guarded(memory, name, dtype), { name, dtype, shape }) : memory;
}
