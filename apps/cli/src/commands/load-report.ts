import type { Context, Cuda } from '@warpline/cuda-core';
import type { DevicePlacement, Tensor } from '@warpline/model-cache';
import { backendTitle } from '../backend';
import type { Outcome } from '../command';
import { counted, size, table } from '../terminal';

/** What goes on one device. */
export interface Share extends DevicePlacement<Tensor> {
  readonly context: Context;
}

/** Where the selected tensors go. */
export interface Plan {
  readonly shares: Share[];
  readonly unplaced: readonly Tensor[];
  readonly unplacedBytes: number;
}

/** A tensor in the report. Its address is null when nothing was loaded. */
export interface LoadedTensor {
  readonly name: string;
  readonly device: number;
  readonly bytes: number;
  readonly address: string | null;
  readonly sha256?: string;
}

interface Result {
  readonly bytesRead: number;
  readonly seconds: number;
  readonly verified: boolean;
  readonly tensors: readonly LoadedTensor[];
}

const BAR_WIDTH = 24;

function shareRow({ context: { device }, bytes, capacity, layers, tensors }: Share): string[] {
  // Rounded up, so that a device with anything on it never looks empty.
  const filled = bytes === 0 ? 0 : Math.ceil((BAR_WIDTH * bytes) / capacity);
  const [first, last] = [layers[0], layers.at(-1)];
  return [
    `device ${device.ordinal}`,
    '█'.repeat(filled).padEnd(BAR_WIDTH, '░'),
    `${size(bytes)} of ${size(capacity)}`,
    counted(tensors.length, 'tensor'),
    first === undefined ? '' : first === last ? `layer ${first}` : `layers ${first}-${last}`,
  ];
}

function reportOn(cuda: Cuda, { shares, unplaced }: Plan, result: Result) {
  return {
    backend: cuda.backend,
    bytes: result.tensors.reduce((total, { bytes }) => total + bytes, 0),
    devices: shares.map(({ context: { device }, bytes, capacity, layers }) => {
      return { device: device.ordinal, name: device.name, bytes, capacity, layers };
    }),
    unplaced: unplaced.map(({ name, bytes }) => ({ name, bytes })),
    ...result,
  };
}

function shortfall({ shares, unplaced, unplacedBytes }: Plan): string | undefined {
  if (unplaced.length === 0) return undefined;
  const needed = shares.reduce((total, { bytes }) => total + bytes, unplacedBytes);
  const free = shares.reduce((total, { capacity }) => total + capacity, 0);
  return (
    `The selection does not fit: it needs ${needed} bytes, in whole layers, and ${free} are free. ` +
    `No room for ${counted(unplaced.length, 'tensor')} (${size(unplacedBytes)}).\n` +
    'Nothing was loaded. Raise --budget, add --devices, or select less with --layers or --tensors.'
  );
}

/** The outcome of a dry run, or of a load that does not fit. */
export function describePlan(cuda: Cuda, plan: Plan): Outcome {
  const tensors = plan.shares.flatMap(({ context, tensors }) =>
    tensors.map(({ name, bytes }) => ({
      name,
      device: context.device.ordinal,
      bytes,
      address: null,
    })),
  );
  return {
    report: reportOn(cuda, plan, { bytesRead: 0, seconds: 0, verified: false, tensors }),
    text: () => `Placement on ${backendTitle(cuda)}:\n${table(plan.shares.map(shareRow), 'llrr')}`,
    problem: shortfall(plan),
  };
}

/** The outcome of a load. */
export function describeLoad(cuda: Cuda, plan: Plan, result: Result): Outcome {
  const report = reportOn(cuda, plan, result);
  const { bytes, bytesRead, seconds, verified, tensors } = report;
  const text = () =>
    [
      table(tensors.flatMap(({ sha256, name }) => (sha256 ? [[sha256, name]] : []))),
      `Loaded ${counted(tensors.length, 'tensor')} (${size(bytes)}) onto ${backendTitle(cuda)} ` +
        `in ${seconds.toFixed(3)} s, ${size(bytes / seconds)}/s. Read ${size(bytesRead)}.`,
      table(plan.shares.map(shareRow), 'llrr'),
      verified && "Verified: every tensor's checksum on the device matches the file.",
    ]
      .filter(Boolean)
      .join('\n');
  return { report, text };
}
