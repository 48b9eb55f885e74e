import type { Dim3, Footprint, Kernel, KernelParam, PtxModule } from '@warpline/ptx';
import type { Context } from '../context';
import type { Machine } from '../machine';
import type { Task } from '../queue/work';
import type { Module } from './module';

/** The shape of a launch. */
export interface Shape {
  readonly grid: Dim3;
  readonly block: Dim3;
  readonly sharedBytes: number;
  readonly cluster?: Dim3;
  readonly cooperative: boolean;
}

/** A launch that has been checked. */
export interface Job extends Shape {
  readonly machine: Machine;
  readonly context: Context;
  readonly module: Module;
  readonly kernel: KernelCode;
  readonly params: Buffer;
}

export type Parameter = Pick<KernelParam, 'type' | 'size' | 'offset' | 'isArray'>;

type Needs = 'name' | 'paramBytes' | 'sharedBytes' | 'localBytes' | 'registers';

/** A kernel, whether it is PTX or scripted. */
export interface KernelCode
  extends Pick<Kernel, Needs>, Partial<Omit<Kernel, Needs | 'params' | 'launch'>> {
  readonly params: readonly Parameter[];
  run(job: Job, footprint?: Footprint): Task;
}

/** What an image holds. It has no addresses, so every module loaded from the image shares it. */
export interface Code extends Pick<PtxModule, 'kernelNames' | 'variables' | 'initialBytes'> {
  /** The PTX's `.target`. A scripted module runs anywhere. */
  readonly target?: string;
  kernel(name: string): KernelCode | undefined;
}

export function volume([x, y, z]: Dim3): number {
  return x * y * z;
}
