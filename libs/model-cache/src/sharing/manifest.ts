import { invalidArgument } from '@warpline/cuda-core';
import type { ByteRange } from '../range';

/** A range that is shared. A tensor also has its name, type and shape. */
export interface SharedRange extends ByteRange {
  /** The tensor's name. */
  readonly name?: string;
  /** The format's name for its element type. */
  readonly dtype?: string;
  /** Its dimensions, outermost first. */
  readonly shape?: readonly number[];
  /** Set for a slice, which has the name of its whole tensor. */
  readonly isSlice?: boolean;
}

/** What comes with the descriptors. Programs in other languages read it, so it may only gain fields. */
export interface Manifest {
  /** The device's UUID. */
  readonly device: string;
  readonly modelId: string;
  /** The size of each descriptor's memory. They are to be mapped end to end. */
  readonly blocks: readonly number[];
  /** `at` is where each then starts. */
  readonly ranges: readonly (SharedRange & { readonly at: number })[];
}

const MAX_NAME_BYTES = 80;

/** The abstract socket of an offer. Each user has names of their own. */
export function socketName(name: string): string {
  if (typeof name !== 'string' || name === '' || Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw invalidArgument('The name', `a string of 1 to ${MAX_NAME_BYTES} bytes`, name);
  }
  return `warpline/${process.geteuid?.()}/${name}`;
}
