import { CUlaunchAttributeID } from '../driver/generated/enums';
import { CUlaunchAttribute, CUlaunchConfig } from '../driver/generated/structs';
import { addressOf } from '../native/host-memory';
import { writeInteger64 } from '../types/scalar';
import type { Extent3 } from './launch-shape';

/** A `CUlaunchConfig` and its attributes, for launches that `cuLaunchKernel` cannot express. */
export function launchConfig(
  shape: { grid: Extent3; block: Extent3; sharedBytes: number },
  stream: number,
  cooperative: boolean,
  cluster: Extent3 | undefined,
): Uint8Array {
  const { fields } = CUlaunchConfig;
  const bytes = new Uint8Array(new ArrayBuffer(CUlaunchConfig.size + 2 * CUlaunchAttribute.size));
  const view = new DataView(bytes.buffer);
  const writeAll = (offset: number, values: number[]) =>
    values.forEach((value, i) => view.setUint32(offset + 4 * i, value, true));
  const axes = ({ x, y, z }: Extent3) => [x, y, z];

  const attributes: [id: number, value: number[]][] = [];
  if (cooperative) attributes.push([CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1]]);
  if (cluster) {
    attributes.push([CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, axes(cluster)]);
  }
  attributes.forEach(([id, value], index) => {
    const start = CUlaunchConfig.size + index * CUlaunchAttribute.size;
    writeAll(start + CUlaunchAttribute.fields.id.offset, [id]);
    writeAll(start + CUlaunchAttribute.fields.value.offset, value);
  });

  writeAll(fields.gridDimX.offset, axes(shape.grid));
  writeAll(fields.blockDimX.offset, axes(shape.block));
  writeAll(fields.sharedMemBytes.offset, [shape.sharedBytes]);
  writeAll(fields.numAttrs.offset, [attributes.length]);
  writeInteger64(view, fields.hStream.offset, stream);
  writeInteger64(view, fields.attrs.offset, addressOf(bytes) + CUlaunchConfig.size);
  return bytes;
}
