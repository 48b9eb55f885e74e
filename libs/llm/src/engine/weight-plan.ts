import { paddedBytes, planPlacement, type Tensor } from '@warpline/model-cache';
import { LlmError } from '../errors';
import { type Part } from './parts';

/** Streaming needs room for the part that runs and the one that loads. */
const STREAMING_PARTS = 2;

/** Which of one device's weights stay on it. */
export interface WeightPlan {
  readonly resident: readonly Tensor[];
  /** What each streamed part lacks. A tied matrix may be resident for another part. */
  readonly streamed: ReadonlyMap<Part, Tensor[]>;
  /** The experts' matrices, if they do not all fit. */
  readonly cached: readonly Tensor[];
  /** The room for what is not resident. It is 0 when all is. */
  readonly spareBytes: number;
}

const matricesOf = (parts: readonly Part[]) => [...new Set(parts.flatMap((part) => part.matrices))];

/** Experts give way first, since a step needs few of them and all of the rest. */
export function planWeights(parts: readonly Part[], budget: number, ordinal: number): WeightPlan {
  const vectors = parts.flatMap((part) => part.vectors);
  const experts = parts.flatMap((part) => part.experts);
  const room = budget - paddedBytes(vectors);
  const largest = (of: readonly { bytes: number }[]) => Math.max(...of.map(({ bytes }) => bytes));
  if (largest(parts) > room) {
    const message = `Weights may take ${budget} bytes of device ${ordinal}, and this model needs ${budget - room + largest(parts)} at a time`;
    throw new LlmError('NO_MEMORY', message);
  }
  const matrices = matricesOf(parts);
  if (paddedBytes(matrices) + paddedBytes(experts) <= room) {
    const resident = [...vectors, ...matrices, ...experts];
    return { resident, streamed: new Map(), cached: [], spareBytes: 0 };
  }

  // A prompt may use all the experts of a layer.
  const denseRoom = room - Math.max(...parts.map((part) => paddedBytes(part.experts)));
  const dense = parts.map((part) => ({ name: part.name, bytes: paddedBytes(part.matrices), part }));
  // A cyclic pass evicts each part before it is wanted again, so only what stays saves any reading.
  const residentRoom = Math.max(denseRoom - STREAMING_PARTS * largest(dense), 0);
  const unplaced =
    paddedBytes(matrices) <= denseRoom ? [] : planPlacement(dense, [residentRoom]).unplaced;
  const leaving = unplaced.map(({ part }) => part);
  const staying = new Set(matricesOf(parts.filter((part) => !leaving.includes(part))));
  const lacking = (part: Part) => part.matrices.filter((matrix) => !staying.has(matrix));
  const resident = [...vectors, ...staying];
  return {
    resident,
    streamed: new Map(leaving.map((part) => [part, lacking(part)])),
    cached: experts,
    spareBytes: budget - paddedBytes(resident),
  };
}
