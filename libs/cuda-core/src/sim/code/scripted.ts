import { types } from 'node:util';
import type { Pointer } from '../../driver/abi';
import { roundUp } from '../../base/round-up';
import { KernelMemory } from '../memory/kernel-memory';
import { integerIn } from '../options';
import { readBytes } from '../pointers';
import type { Task } from '../queue/work';
import type { Code, Job, KernelCode, Parameter } from './code';
import { describeLaunch, type LaunchDescription } from './launch-log';

/** Holds the scripted kernels that yield it, until the host releases it. */
export interface Latch {
  /** Whether it has been released. */
  readonly released: boolean;
  /** Lets the kernels go on. */
  release(): void;
}

/** What a scripted kernel is given. */
export interface ScriptedLaunch extends LaunchDescription {
  /** A view of memory, valid until the kernel yields or ends. A bad range faults the device. */
  memory(address: bigint | number, bytes: number): DataView;
  /** A view of one of the module's globals. */
  global(name: string): DataView;
}

/** A JavaScript function that stands in for a kernel, with the attributes that it reports. */
export interface ScriptedKernel {
  /** Each parameter's type or size. Sizes 1, 2, 4 and 8 are unsigned integers, others structs. */
  readonly parameters?: readonly (number | 'i32' | 'i64' | 'f32' | 'f64')[];
  /** Registers for each thread. The default is 32. */
  readonly registers?: number;
  /** Bytes of local memory for each thread. */
  readonly localBytes?: number;
  /** Bytes of static shared memory for each block. */
  readonly staticSharedBytes?: number;
  /** The most threads in a block, as `__launch_bounds__` declares. */
  readonly maxThreadsPerBlock?: number;
  /**
   * Does the work of the whole grid when the stream reaches it. A generator may yield a latch to
   * wait for it, or nothing to let other work run while it polls. Throwing faults the device.
   */
  run?(launch: ScriptedLaunch): Iterator<Latch | undefined | void, void> | void;
}

/** A global variable of a scripted module. */
export interface ScriptedGlobal {
  /** What it starts as, which also gives its size. */
  readonly value: ArrayBufferView;
  /** Whether it is `__managed__`. */
  readonly managed?: boolean;
}

/** A module whose kernels are JavaScript. */
export interface ScriptedModule {
  /** The cubin, fatbin or PTX that it stands in for. By default an image is made up. */
  readonly image?: Uint8Array | string;
  /** Its kernels, by name. */
  readonly kernels: Readonly<Record<string, ScriptedKernel>>;
  /** Its variables, by name. A bare view is the `value` of one that is not managed. */
  readonly globals?: Readonly<Record<string, ArrayBufferView | ScriptedGlobal>>;
}

const MAX_PARAM_BYTES = 32_764;

function layOut(declared: NonNullable<ScriptedKernel['parameters']>): Parameter[] {
  let end = 0;
  return declared.map((parameter) => {
    const named = typeof parameter === 'string';
    const bytes = named ? Number(parameter.slice(1)) / 8 : parameter;
    const size = integerIn('parameter size', bytes, 1, MAX_PARAM_BYTES);
    const align = Math.min(size & -size, 8);
    const offset = roundUp(end, align);
    end = offset + size;
    return { type: named ? parameter : 'b', size, offset, isArray: size !== align };
  });
}

function* run(script: ScriptedKernel, job: Job): Task {
  const { machine, context, module, kernel } = job;
  const reach = new KernelMemory(machine.memory, context);
  const memory = (address: bigint | number, bytes: number) =>
    reach.ownView(kernel.name, Number(address), bytes);
  const global = (name: string) => {
    const { address, bytes } = module.variable(name);
    return memory(address, bytes);
  };
  const steps = script.run?.({ ...describeLaunch(job), memory, global });
  if (types.isPromise(steps)) throw new TypeError('run is async: make it a generator');
  if (typeof steps?.next !== 'function') return;
  for (let step = steps.next(); !step.done; step = steps.next()) yield step.value ?? 'polling';
}

function kernelCode(name: string, script: ScriptedKernel): KernelCode {
  const { registers = 32, localBytes = 0, staticSharedBytes = 0, maxThreadsPerBlock } = script;
  const params = layOut(script.parameters ?? []);
  const last = params.at(-1);
  return {
    name,
    params,
    paramBytes: last ? last.offset + last.size : 0,
    registers: integerIn('register count', registers, 1, 255),
    localBytes,
    sharedBytes: staticSharedBytes,
    maxThreads: maxThreadsPerBlock === undefined ? undefined : [maxThreadsPerBlock, 1, 1],
    run: (job) => run(script, job),
  };
}

function codeOf({ kernels, globals = {} }: ScriptedModule): Code {
  const compiled = new Map(
    Object.entries(kernels).map(([name, script]) => [name, kernelCode(name, script)]),
  );
  const variables = Object.entries(globals).map(([name, global]) => {
    const { value, managed = false } = ArrayBuffer.isView(global) ? { value: global } : global;
    const size = integerIn(`size of ${name}`, value.byteLength, 1, 2 ** 31);
    const bytes = readBytes(value, size);
    return { name, space: 'global' as const, size, align: 16, managed, bytes };
  });
  return {
    kernelNames: [...compiled.keys()],
    variables,
    initialBytes: (index) => variables[index].bytes,
    kernel: (name) => compiled.get(name),
  };
}

/** Whether the memory behind a pointer starts with an image. It reads no further than they agree. */
function startsWith(pointer: Pointer, image: Buffer): boolean {
  if (ArrayBuffer.isView(pointer)) {
    return pointer.byteLength >= image.length && readBytes(pointer, image.length).equals(image);
  }
  return image.every((byte, at) => readBytes(Number(pointer) + at, 1)[0] === byte);
}

/** The images that have been given scripts. */
export class ScriptedImages {
  private readonly scripts: { image: Buffer; code: Code }[] = [];

  add(module: ScriptedModule): Uint8Array {
    const madeUp = `\x7fELF scripted module ${this.scripts.length}`.padEnd(64, '\0');
    const { image: given = madeUp } = module;
    const image = typeof given === 'string' ? Buffer.from(`${given}\0`) : Buffer.from(given);
    integerIn("scripted image's size", image.length, 4, 2 ** 31);
    this.scripts.push({ image, code: codeOf(module) });
    return Uint8Array.from(image);
  }

  find(pointer: Pointer): Code | undefined {
    return this.scripts.findLast(({ image }) => startsWith(pointer, image))?.code;
  }
}
