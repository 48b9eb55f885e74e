import { CUdevResourceType } from '../../driver/generated/enums';
import { CUdevResource } from '../../driver/generated/structs';
import { ArgumentError, LimitError } from '../../base/errors';
import { invalid } from '../../base/checks';
import type { DeviceState } from './device-state';

/** A set of SMs that a green context can be made from. */
export interface SmPartition {
  descriptor: number;
  sms: number;
}

const { size, fields } = CUdevResource;

function smCount(resources: Buffer): number {
  return resources.readUInt32LE(fields['sm.smCount'].offset);
}

/** Equal, disjoint groups of at least `least` SMs. The driver rounds that up without a word. */
function split(device: DeviceState, whole: Buffer, least: number, most: number): Buffer {
  const groups = Buffer.alloc(size * most);
  const count = Uint32Array.of(most);
  device.call('cuDevSmResourceSplitByCount', groups, count, whole, null, 0, least);
  return groups.subarray(0, count[0] * size);
}

function describeSizes(device: DeviceState, whole: Buffer): string {
  const sizes = new Set<number>();
  for (let least = 1; least <= smCount(whole); least++) {
    const group = Buffer.alloc(size);
    const count = Uint32Array.of(1);
    const result = device.attempt(
      'cuDevSmResourceSplitByCount',
      group,
      count,
      whole,
      null,
      0,
      least,
    );
    if (result === 0 && count[0] > 0) sizes.add(smCount(group));
  }
  return [...sizes].join(', ');
}

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

/** Disjoint partitions of the given sizes. They come from one split, as only that guarantees it. */
export function partitionSms(
  device: DeviceState,
  wanted: readonly number[],
  roundUp: boolean,
): SmPartition[] {
  if (!Array.isArray(wanted) || wanted.length === 0) {
    throw invalid('The sizes of the partitions', 'an array of SM counts', wanted);
  }
  // The newest of the functions that are needed, so its refusal names a driver that has them all.
  if (!device.driver.has('cuGreenCtxStreamCreate'))
    device.attempt('cuGreenCtxStreamCreate', null, 0, 0, 0);
  const whole = Buffer.alloc(size);
  const type = CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM;
  device.call('cuDeviceGetDevResource', device.handle, whole, type);
  const total = smCount(whole);
  const tooMany = (asked: number, limit: number) =>
    new LimitError(
      `Device ${device.ordinal} can give ${limit} of its ${total} SMs this way, not ${asked}`,
      asked,
      limit,
    );

  const sizes = wanted.map((sms) => {
    if (!Number.isInteger(sms) || sms < 1) throw invalid('An SM count', 'a positive integer', sms);
    if (sms > total) throw tooMany(sms, total);
    const group = split(device, whole, sms, 1);
    const granted = group.length > 0 ? smCount(group) : 0;
    if (granted === sms || (roundUp && granted > sms)) return granted;
    const message =
      `A green context cannot have exactly ${sms} of the ${total} SMs of device ${device.ordinal}. ` +
      `Pass roundUp, or one of these sizes: ${describeSizes(device, whole)}`;
    throw new ArgumentError('INVALID_ARGUMENT', message, sms, total);
  });

  const asked = sizes.reduce((sum, sms) => sum + sms);
  if (asked > total) throw tooMany(asked, total);
  const unit = sizes.reduce(gcd);
  const groups = split(device, whole, unit, asked / unit);
  if (smCount(groups) !== unit) {
    const message = `Partitions of ${sizes.join(', ')} SMs need a common size of at least ${smCount(groups)}`;
    throw new ArgumentError('INVALID_ARGUMENT', message, wanted);
  }
  if (groups.length < (asked / unit) * size) throw tooMany(asked, (groups.length / size) * unit);
  let next = 0;
  return sizes.map((sms) => {
    const mine = groups.subarray(next, (next += (sms / unit) * size));
    return { sms, descriptor: device.get('cuDevResourceGenerateDesc', mine, sms / unit) };
  });
}
