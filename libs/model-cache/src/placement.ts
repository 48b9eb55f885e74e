import { ArgumentError, checkOptions, invalidArgument, toSize } from '@warpline/cuda-core';
import { distanceFromLanguage, layerOf, precedesLayers, stackOf } from './layer-names';
import { padded, sumOf } from './range';

/** What the planner needs to know of a tensor. */
export interface Placeable {
  /** Its name, which gives its layer. */
  readonly name: string;
  /** Its size without padding. */
  readonly bytes: number;
}

/** How to plan. */
export interface PlacementOptions {
  /**
   * `balance`, the default, fills every device to about the same fraction of its capacity. `fill`
   * fills each in turn, and so uses as few as it can.
   */
  readonly strategy?: 'balance' | 'fill';
  /**
   * When the tensors do not all fit, share them in proportion to the capacities anyway, for devices
   * that will stream them through a cache. A share's `bytes` may then exceed its `capacity`.
   */
  readonly overcommit?: boolean;
}

/** One device's share of a plan. */
export interface DevicePlacement<T> {
  /** What to load there. */
  readonly tensors: T[];
  /** The layers among them, in order. */
  readonly layers: number[];
  /** The memory that they take, with padding. */
  readonly bytes: number;
  /** The capacity that was given for the device. */
  readonly capacity: number;
}

/** Where each tensor goes. */
export interface Placement<T> {
  /** One share for each capacity, in the same order. */
  readonly devices: DevicePlacement<T>[];
  /** The tensors that do not fit. */
  readonly unplaced: T[];
  /** The memory that they would take, with padding. */
  readonly unplacedBytes: number;
}

/** A layer, or a tensor outside the layers: what must stay on one device. */
interface Unit<T> {
  readonly tensors: T[];
  readonly layer: number | undefined;
  bytes: number;
}

/**
 * Shares tensors among devices with the given capacities in bytes. Layers stay whole and in order,
 * with embeddings before them and other tensors after. It touches no device and no file.
 *
 * @example
 * ```ts
 * const plan = planPlacement(model.tensors, gpus.map((gpu) => gpu.memoryInfo().free * 0.9));
 * await Promise.all(plan.devices.map(({ tensors }, i) => cache.load(tensors, gpus[i])));
 * ```
 */
export function planPlacement<T extends Placeable>(
  tensors: Iterable<T>,
  capacities: readonly (number | bigint)[],
  options: PlacementOptions = {},
): Placement<T> {
  if (!tensors?.[Symbol.iterator])
    throw invalidArgument('The tensors', 'a list, such as model.tensors', tensors);
  if (!Array.isArray(capacities)) throw invalidArgument('The capacities', 'an array', capacities);
  checkOptions(options);
  const { strategy = 'balance', overcommit = false } = options;
  if (strategy !== 'balance' && strategy !== 'fill') {
    const message = `The strategy must be 'balance' or 'fill', not ${String(strategy)}`;
    throw new ArgumentError('INVALID_ARGUMENT', message, strategy);
  }
  let room = capacities.map((capacity) =>
    toSize(Math.min(Math.floor(Number(capacity)), Number.MAX_SAFE_INTEGER), 'A capacity'),
  );
  const units = unitsInOrder(tensors);
  let filled = fill(units, room);
  const stretches = overcommit && filled.left.length > 0 && room.some((bytes) => bytes > 0);
  while (stretches && filled.left.length > 0) {
    room = room.map((bytes) => bytes * 2);
    filled = fill(units, room);
  }
  const balances = stretches || (strategy === 'balance' && filled.left.length === 0);
  const shares = balances ? balance(units, room) : filled.shares;
  return {
    devices: shares.map((share, device) => ({
      tensors: share.flatMap((unit) => unit.tensors),
      layers: share.flatMap((unit) => unit.layer ?? []),
      bytes: bytesOf(share),
      capacity: Number(capacities[device]),
    })),
    unplaced: filled.left.flatMap((unit) => unit.tensors),
    unplacedBytes: bytesOf(filled.left),
  };
}

function bytesOf(units: readonly Unit<unknown>[]): number {
  return sumOf(units, (unit) => unit.bytes);
}

/** Files often list tensors by name, which puts layer 10 before layer 2 and the head first. */
function unitsInOrder<T extends Placeable>(tensors: Iterable<T>): Unit<T>[] {
  const before: Unit<T>[] = [];
  const after: Unit<T>[] = [];
  const stacks = new Map<string, Map<number, Unit<T>>>();
  for (const tensor of tensors) {
    const bytes = padded(toSize(tensor.bytes, "A tensor's size"));
    const layer = layerOf(tensor.name);
    if (layer === undefined) {
      (precedesLayers(tensor.name) ? before : after).push({ tensors: [tensor], layer, bytes });
      continue;
    }
    const stackName = stackOf(tensor.name);
    const stack = stacks.get(stackName) ?? new Map<number, Unit<T>>();
    const unit = stack.get(layer) ?? { tensors: [], layer, bytes: 0 };
    unit.tensors.push(tensor);
    unit.bytes += bytes;
    stacks.set(stackName, stack.set(layer, unit));
  }
  const feedsOthers = (name: string) => Number(distanceFromLanguage(name) > 0);
  const layers = [...stacks]
    .sort(([a], [b]) => feedsOthers(b) - feedsOthers(a))
    .flatMap(([, stack]) => [...stack].sort(([a], [b]) => a - b).map(([, unit]) => unit));
  return [...before, ...layers, ...after];
}

function fill<T>(units: readonly Unit<T>[], capacities: readonly number[]) {
  const room = [...capacities];
  const shares = capacities.map((): Unit<T>[] => []);
  const left: Unit<T>[] = [];
  let current = 0;
  for (const unit of units) {
    const device = room.findIndex((free, index) => index >= current && free >= unit.bytes);
    if (device < 0) {
      left.push(unit);
      continue;
    }
    current = device;
    room[device] -= unit.bytes;
    shares[device].push(unit);
  }
  return { shares, left };
}

/** Makes the fullest device as empty as it can be, then evens out the rest under that limit. */
function balance<T>(units: readonly Unit<T>[], capacities: readonly number[]): Unit<T>[][] {
  const scaled = (fraction: number) =>
    capacities.map((capacity) => Math.floor(capacity * fraction));
  let [tooLow, enough] = [0, 1];
  for (let step = 0; step < 64; step++) {
    const middle = (tooLow + enough) / 2;
    if (fill(units, scaled(middle)).left.length === 0) enough = middle;
    else tooLow = middle;
  }
  const limits = scaled(enough);
  // Filling from the far end shows the most that the devices after each one can take.
  const latest = fill(units.toReversed(), limits.toReversed()).shares.reverse();

  let next = 0;
  let mustReach = 0;
  let bytesLeft = bytesOf(units);
  return capacities.map((capacity, device) => {
    const fairShare = (bytesLeft * capacity) / sumOf(capacities.slice(device), Number);
    const first = next;
    mustReach += latest[device].length;
    for (let taken = 0; next < units.length; next++) {
      const { bytes } = units[next];
      const wanted = taken + bytes / 2 <= fairShare && taken + bytes <= limits[device];
      if (next >= mustReach && !wanted) break;
      taken += bytes;
      bytesLeft -= bytes;
    }
    return units.slice(first, next);
  });
}
