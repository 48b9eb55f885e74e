import { inspect } from 'node:util';
import type { DeviceAttribute } from '../driver/device-attribute';
import { CUdevice_attribute } from '../driver/generated/enums';
import { ArgumentError } from '../base/errors';
import { type Defect, DEFECTS } from './defects';
import { type Profile, type ProfileName, PROFILES } from './profiles';

/** What one simulated device is like. */
export interface SimulatedDeviceOptions {
  /** The GPU to imitate. The default is `h100`. */
  readonly profile?: ProfileName;
  /** The name that it reports. */
  readonly name?: string;
  /** Its memory in bytes. Host memory is used only for what is written. */
  readonly memory?: number;
  /** Attributes that differ from the profile's. The simulator enforces the limits among them. */
  readonly attributes?: Readonly<Partial<Record<DeviceAttribute, number>>>;
  /** Set to false for a device without managed memory. */
  readonly managedMemory?: boolean;
  /** Set to false for a device that, as under WSL, refuses prefetch and advice. */
  readonly concurrentManagedAccess?: boolean;
}

/** A check that slows kernels down, and so can be turned off. More may be added. */
export type SimulatorCheck = 'uninitialised' | 'races';

/** What a simulated machine is like. It is plain JSON, so it can be handed to a child process. */
export interface SimulatorOptions extends SimulatedDeviceOptions {
  /** How many devices there are, from 1 (the default) to 8, or what sets each one apart. */
  readonly devices?: number | readonly SimulatedDeviceOptions[];
  /** Which devices are peers: all (the default), none, or those that share a listed group. */
  readonly peerAccess?: 'full' | 'none' | readonly (readonly number[])[];
  /**
   * The driver's version, as 1000 × major + 10 × minor. An older one lacks newer functions and
   * refuses newer PTX. The default is 13000, which then reads PTX of any version.
   */
  readonly driverVersion?: number;
  /** The checks to make: by default those that `WARPLINE_SIM_CHECKS` lists, or else all, unless
   * there are `defects`. */
  readonly checks?: readonly SimulatorCheck[];
  /** What is wrong with the machine. */
  readonly defects?: readonly Defect[];
  /** How long a blocking call waits for kernels that only poll, in ms. The default is 10,000. */
  readonly deadlockTimeout?: number;
}

/** Options that have been checked, with the defaults filled in. */
export interface Settings extends Required<Omit<SimulatorOptions, keyof SimulatedDeviceOptions>> {
  readonly takesNewerPtx: boolean;
  readonly devices: readonly Profile[];
  readonly peerAccess: readonly (readonly number[])[];
}

const MAX_DEVICES = 8;
const CHECKS: readonly SimulatorCheck[] = ['uninitialised', 'races'];
const DEVICE_KEYS: readonly (keyof SimulatedDeviceOptions)[] = [
  'profile',
  'name',
  'memory',
  'attributes',
  'managedMemory',
  'concurrentManagedAccess',
];
const MACHINE_KEYS: readonly (keyof SimulatorOptions)[] = [
  ...DEVICE_KEYS,
  'devices',
  'peerAccess',
  'driverVersion',
  'checks',
  'defects',
  'deadlockTimeout',
];

function reject(what: string, expected: string, value: unknown): never {
  const message = `The simulator's ${what} must be ${expected}, not ${inspect(value)}`;
  throw new ArgumentError('INVALID_ARGUMENT', message, value);
}

function oneOf<Name extends string>(what: string, value: unknown, names: readonly Name[]): Name {
  return names.find((name) => name === value) ?? reject(what, `one of ${names.join(', ')}`, value);
}

function listOf<Item>(what: string, value: readonly Item[]): readonly Item[] {
  return Array.isArray(value) ? (value as Item[]) : reject(what, 'an array', value);
}

export function integerIn(what: string, value: unknown, min: number, max: number): number {
  const valid = typeof value === 'number' && Number.isInteger(value);
  if (valid && value >= min && value <= max) return value;
  return reject(what, `an integer from ${min} to ${max}`, value);
}

/** The device count in `WARPLINE_SIM_DEVICES`, if it is set. */
export function deviceCountFromEnvironment(): number | undefined {
  const text = process.env.WARPLINE_SIM_DEVICES?.trim();
  if (!text) return undefined;
  const count = /^\d+$/.test(text) ? Number(text) : text;
  return integerIn('WARPLINE_SIM_DEVICES', count, 1, MAX_DEVICES);
}

/** What a defect does looks like a bug in the program, so a machine that has one checks nothing. */
function defaultChecks(defects: readonly Defect[]): readonly SimulatorCheck[] {
  const names = process.env.WARPLINE_SIM_CHECKS?.match(/[^\s,]+/g);
  if (!names) return defects.length > 0 ? [] : CHECKS;
  if (names.join() === 'none') return [];
  return names.map((name) => oneOf('WARPLINE_SIM_CHECKS', name, CHECKS));
}

function profileOf(common: SimulatedDeviceOptions, own: SimulatedDeviceOptions): Profile {
  for (const key of Object.keys(own)) oneOf('device option', key, DEVICE_KEYS);
  const options = { ...common, ...own };
  const names = Object.keys(PROFILES) as ProfileName[];
  const base = PROFILES[oneOf('profile', options.profile ?? 'h100', names)];
  const attributes = { ...base.attributes, ...common.attributes, ...own.attributes };
  for (const [name, value] of Object.entries(attributes)) {
    if (!(`CU_DEVICE_ATTRIBUTE_${name}` in CUdevice_attribute)) {
      reject('attribute', 'a name such as MULTIPROCESSOR_COUNT', name);
    }
    if (name === 'MULTIPROCESSOR_COUNT') integerIn(name, value, 1, 512);
    else integerIn(name, value, -1, 2 ** 31 - 1);
  }
  if (options.managedMemory === false) attributes.MANAGED_MEMORY = 0;
  if (options.concurrentManagedAccess === false || !attributes.MANAGED_MEMORY) {
    attributes.CONCURRENT_MANAGED_ACCESS = 0;
  }
  const memory = integerIn('memory', options.memory ?? base.memory, 1, 2 ** 42);
  return { name: options.name ?? base.name, memory, attributes };
}

/** Checks options, which may have come from a file or a command line. */
export function settingsOf(options: SimulatorOptions): Settings {
  for (const key of Object.keys(options)) oneOf('option', key, MACHINE_KEYS);
  const { devices = 1, peerAccess = 'full', defects = [] } = options;
  const own = Array.isArray(devices) ? (devices as SimulatedDeviceOptions[]) : undefined;
  const count = integerIn('device count', own?.length ?? devices, 1, MAX_DEVICES);
  const ordinals = Array.from({ length: count }, (_, ordinal) => ordinal);

  const named = { full: [ordinals], none: [] };
  const groups =
    typeof peerAccess === 'string'
      ? named[oneOf('peerAccess', peerAccess, ['full', 'none'])]
      : listOf('peerAccess', peerAccess);
  for (const group of groups) {
    for (const peer of listOf('peer group', group)) integerIn('peer ordinal', peer, 0, count - 1);
  }
  for (const defect of listOf('defects', defects)) {
    oneOf('defect name', defect.name, Object.keys(DEFECTS));
    integerIn('defective device', defect.device ?? 0, 0, count - 1);
  }
  const checks = listOf('checks', options.checks ?? defaultChecks(defects));
  return {
    devices: ordinals.map((ordinal) => profileOf(options, own?.[ordinal] ?? {})),
    peerAccess: groups,
    driverVersion: integerIn('driverVersion', options.driverVersion ?? 13_000, 11_000, 99_990),
    takesNewerPtx: options.driverVersion === undefined,
    checks: checks.map((check) => oneOf('check', check, CHECKS)),
    defects,
    deadlockTimeout: integerIn('deadlockTimeout', options.deadlockTimeout ?? 10_000, 1, 2 ** 31),
  };
}
