import {
  checkOptions,
  type Context,
  type Cuda,
  type Device,
  DriverError,
  invalidArgument,
} from '@warpline/cuda-core';
import { Group } from './group';
import { GroupError } from './group-error';

/** Options of {@link openGroup}. */
export interface GroupOptions {
  /** The ordinal of each member's device. One may be listed several times. Defaults to them all. */
  devices?: readonly number[];
  /**
   * Whether members use their device's primary context, or one of their own. By default those that
   * are alone on a device use the primary one.
   */
  kind?: 'primary' | 'own';
  /** Splits each device into green contexts of these SM counts, which become the members. */
  partitions?: readonly number[];
  /** Gives a partition the next size that the device offers, rather than refuse one it does not. */
  roundUp?: boolean;
  /**
   * Set to false to leave peer access off until {@link Group.probe} is called. Until then, copies
   * between address spaces are staged.
   */
  probe?: boolean;
}

/**
 * Opens several contexts together, and finds out which can copy straight to each other. If one
 * fails to open, none stays open.
 *
 * @throws {@link GroupError} when the driver fails for a member.
 * @example
 * ```ts
 * await using all = await openGroup(cuda);
 * await using twoOnOne = await openGroup(cuda, { devices: [0, 0] });
 * await using split = await openGroup(cuda, { devices: [0], partitions: [8, 16] });
 * ```
 */
export async function openGroup(cuda: Cuda, options: GroupOptions = {}): Promise<Group> {
  const devices = chosenDevices(cuda, options);
  const contexts: Context[] = [];
  try {
    for (const device of devices) {
      try {
        contexts.push(...openOn(device, devices, options));
      } catch (error) {
        if (!(error instanceof DriverError)) throw error;
        throw new GroupError([{ member: contexts.length, device: device.ordinal, error }]);
      }
    }
    const group = new Group(cuda, contexts);
    if (options.probe ?? true) await group.probe();
    return group;
  } catch (error) {
    for (const context of contexts) context.dispose();
    throw error;
  }
}

function chosenDevices(cuda: Cuda, options: GroupOptions): Device[] {
  if (typeof cuda?.device !== 'function') {
    throw invalidArgument('The first argument', 'the result of openCuda()', cuda);
  }
  checkOptions(options);
  const { devices = cuda.devices.map(({ ordinal }) => ordinal), kind, partitions } = options;
  if (!Array.isArray(devices) || devices.length === 0) {
    throw invalidArgument("A group's devices", 'an array of at least one ordinal', devices);
  }
  if (kind !== undefined && kind !== 'primary' && kind !== 'own') {
    throw invalidArgument("A group's kind", 'primary or own', kind);
  }
  if (kind && partitions) {
    throw invalidArgument(
      "A group's kind",
      'left out for partitions, which are green contexts',
      kind,
    );
  }
  // A device has one primary context, and only the partitions of one split are disjoint.
  if ((kind === 'primary' || partitions) && new Set(devices).size < devices.length) {
    const members = partitions ? 'partitions' : 'primary contexts';
    throw invalidArgument(`The devices of a group of ${members}`, 'all different', devices);
  }
  return Array.from(devices, (ordinal: number) => cuda.device(ordinal));
}

function openOn(device: Device, all: readonly Device[], options: GroupOptions): Context[] {
  const { partitions, roundUp } = options;
  if (partitions !== undefined) return device.partition(partitions, { roundUp });
  const alone = all.indexOf(device) === all.lastIndexOf(device);
  const kind = options.kind ?? (alone ? 'primary' : 'own');
  return [kind === 'primary' ? device.primaryContext() : device.createContext()];
}
