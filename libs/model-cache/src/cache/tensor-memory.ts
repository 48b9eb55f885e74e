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

function checkedAs<U extends ScalarName>(this: TensorMemory, type: ScalarType<U>): DeviceSlice<U> {
  const dtype = this.dtype === 'C64' ? 'f32' : this.dtype.toLowerCase();
  if (/^(?:i|b?f)\d/.test(type?.name) && type.name !== dtype) {
    const message = `Tensor ${quote(this.name)} holds ${quote(this.dtype)}, not ${type.name}. To read its bits as that anyway, use as(u8) first`;
    throw new ArgumentError('INVALID_ARGUMENT', message, type);
  }
  return DeviceSlice.prototype.as.call(this, type) as DeviceSlice<U>;
}

/** Gives a new slice the type and shape of its range, if that is a tensor. */
export function withType(memory: DeviceSlice<'u8'>, range: object): DeviceSlice<'u8'> {
  const { name, dtype, shape } = range as Partial<Tensor>;
  return dtype ? Object.assign(memory, { name, dtype, shape, as: checkedAs }) : memory;
}
