import type { CUdevice_attribute } from './generated/enums';

/** The name of a `CUdevice_attribute` without its prefix, such as `WARP_SIZE`. */
export type DeviceAttribute =
  keyof typeof CUdevice_attribute extends `CU_DEVICE_ATTRIBUTE_${infer Name}` ? Name : never;
