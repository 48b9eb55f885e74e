import type { Job, Parameter } from './code';

/** A kernel's argument: a number, a bigint for a 64-bit integer or a pointer, or a struct's bytes. */
export type LaunchArgument = number | bigint | Uint8Array;

/** What a kernel was launched with. */
export interface LaunchDescription {
  /** The kernel's name. */
  readonly kernel: string;
  /** The ordinal of the device. */
  readonly device: number;
  /** Blocks in the grid, as x, y and z. */
  readonly grid: readonly [number, number, number];
  /** Threads in a block, as x, y and z. */
  readonly block: readonly [number, number, number];
  /** Blocks in a cluster, if it has clusters. */
  readonly cluster: readonly [number, number, number] | undefined;
  /** Bytes of dynamic shared memory in each block. */
  readonly sharedBytes: number;
  /** Whether the launch is cooperative. */
  readonly cooperative: boolean;
  /** The arguments, read as the kernel declares them. Compilers declare `int` as unsigned. */
  readonly args: readonly LaunchArgument[];
}

/** An entry in the launch log. */
export interface LaunchRecord extends LaunchDescription {
  /** The handle of the stream. */
  readonly stream: number;
  /** Whether a graph launched it. */
  readonly byGraph: boolean;
}

const KEPT_LAUNCHES = 1000;

function decode(params: Buffer, { type, size, offset, isArray }: Parameter): LaunchArgument {
  if (isArray || size > 8) return Uint8Array.from(params.subarray(offset, offset + size));
  if (type === 'f32') return params.readFloatLE(offset);
  if (type === 'f64') return params.readDoubleLE(offset);
  const signed = /^[si]/.test(type);
  if (size === 8) return signed ? params.readBigInt64LE(offset) : params.readBigUInt64LE(offset);
  return signed ? params.readIntLE(offset, size) : params.readUIntLE(offset, size);
}

export function describeLaunch(job: Job): LaunchDescription {
  const { kernel, context, grid, block, cluster, sharedBytes, cooperative, params } = job;
  const args = kernel.params.map((parameter) => decode(params, parameter));
  const device = context.device.ordinal;
  return { kernel: kernel.name, device, grid, block, cluster, sharedBytes, cooperative, args };
}

/** The most recent launches. They are decoded only when read. */
export class LaunchLog {
  count = 0;
  private readonly ring: { job: Job; stream: number; byGraph: boolean }[] = [];

  add(job: Job, stream: number, byGraph: boolean): void {
    this.ring[this.count++ % KEPT_LAUNCHES] = { job, stream, byGraph };
  }

  records(): LaunchRecord[] {
    const oldest = this.count % KEPT_LAUNCHES;
    const entries = [...this.ring.slice(oldest), ...this.ring.slice(0, oldest)];
    return entries.map(({ job, ...rest }) => ({ ...describeLaunch(job), ...rest }));
  }
}
