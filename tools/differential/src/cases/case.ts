import type { LaunchOptions, TensorMapOptions } from '@warpline/cuda-core';
import type { ValueType } from './value-types';

/** The error allowed in a floating-point result: the largest of the bounds given. */
export interface Tolerance {
  ulps?: number;
  relative?: number;
  absolute?: number;
}

/** Results that the PTX ISA does not define. They are recorded, but never compared. */
export interface Exclusion {
  reason: string;
  /** Takes the bits of a row's operands. */
  when(operands: bigint[]): boolean;
}

export interface Tensor {
  type: 'u8' | 'f16' | 'f32' | 'f64';
  options: TensorMapOptions;
}

/** An array that the kernel gets a pointer to. */
export interface Column {
  role: 'input' | 'output' | 'scratch';
  name: string;
  type: ValueType;
  /** What the array holds before the launch. */
  data: Uint8Array;
  /** If set, the kernel gets a tensor map of the array instead. */
  tensor?: Tensor;
}

export type LaunchShape = Omit<LaunchOptions, 'stream' | 'uses'>;

/** How closely two devices must agree. With nothing given, bit for bit. */
export interface Agreement {
  tolerance?: Tolerance;
  exclusion?: Exclusion;
}

/** What a device needs to run a case: plain data, which can be sent to another process. */
export interface Launch {
  ptx: string;
  entry: string;
  shape: LaunchShape;
  /** A number is passed as an `int`. */
  args: (Column | number)[];
}

/** One launch, whose outputs are compared between devices. */
export interface Case extends Launch, Agreement {
  /** Unique within its family. */
  id: string;
  /** Whether element i of each output comes from element i of the inputs. */
  rowWise: boolean;
}

export const columnsOf = ({ args }: Launch, role: Column['role']): Column[] =>
  args.filter((arg): arg is Column => typeof arg !== 'number' && arg.role === role);
