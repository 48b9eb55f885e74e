import type { Context } from '../context';
import type { Device } from '../device';
import { newHandle } from '../handles';
import type { AddressSpace } from '../memory/address-space';
import type { Allocation } from '../memory/allocation';
import { writeBytes } from '../pointers';
import { refuse } from '../refusal';
import type { Code, KernelCode } from './code';

/** Code with the options that it was loaded with. */
export interface Program {
  readonly code: Code;
  readonly maxRegisters: number;
}

/** A simulated `CUlibrary`: a module in each context that asks, and one set of managed variables. */
export interface Library extends Program {
  readonly handle: number;
  readonly modules: Map<Context, Module>;
  /** By index in the code's variables, once placed. */
  readonly managed: Map<number, Allocation>;
}

/** A simulated `CUfunction`. */
export interface KernelFunction {
  readonly handle: number;
  readonly module: Module;
  readonly kernel: KernelCode;
  readonly registers: number;
  /** The attributes that have been set, by `CUfunction_attribute`. */
  readonly attributes: Map<number, number>;
}

function checkRunsOn({ target, variables }: Code, device: Device): void {
  const [, digits, suffix] = /^sm_(\d+)([af]?)/.exec(target ?? '') ?? [];
  const [wanted, { architecture }] = [Number(digits ?? 0), device];
  const sameFamily = Math.floor(wanted / 10) === Math.floor(architecture / 10);
  const fits = suffix === 'a' ? wanted === architecture : suffix !== 'f' || sameFamily;
  if (wanted > architecture || !fits) {
    refuse('INVALID_PTX', `PTX for ${target} cannot run on sm_${architecture}`, { target });
  }
  if (variables.some(({ managed }) => managed) && !device.attribute('MANAGED_MEMORY')) {
    refuse('NOT_SUPPORTED', `Device ${device.ordinal} has no managed memory for the variables`);
  }
}

/** A simulated `CUmodule`: code, with memory for its variables in one context. */
export class Module {
  readonly handle = newHandle();
  readonly variables: readonly Allocation[];
  readonly functions = new Map<string, KernelFunction>();
  /** The variables that go when it does. */
  private readonly owned: Allocation[] = [];

  constructor(
    private readonly memory: AddressSpace,
    readonly context: Context,
    readonly program: Program,
    readonly library?: Library,
  ) {
    const { code } = program;
    checkRunsOn(code, context.device);
    try {
      const fresh = new Map<Allocation, number>();
      this.variables = code.variables.map((_, index) => this.place(index, fresh));
      const addresses = this.variables.map(({ address }) => address);
      for (const [{ address }, index] of fresh) {
        writeBytes(address, code.initialBytes(index, addresses));
      }
    } catch (error) {
      this.freeVariables();
      throw error;
    }
  }

  variable(name: string): Allocation {
    const index = this.program.code.variables.findIndex((variable) => variable.name === name);
    return this.variables[index] ?? refuse('NOT_FOUND', `There is no variable ${name}`, { name });
  }

  freeVariables(): void {
    for (const allocation of this.owned) this.memory.free(allocation);
  }

  /** Finds memory for a variable. What is newly allocated is added to `fresh`, with its index. */
  private place(index: number, fresh: Map<Allocation, number>): Allocation {
    const { name, size, managed } = this.program.code.variables[index];
    const { device } = this.context;
    if (size > device.profile.memory) refuse('OUT_OF_MEMORY', `${name} is larger than the device`);
    const allocate = (home?: Context) => {
      const kind = managed ? 'managed' : 'device';
      const traits = { kind, home, role: 'variable', label: `variable ${name}` } as const;
      const allocation = this.memory.allocate(Math.max(size, 1), traits);
      fresh.set(allocation, index);
      return allocation;
    };
    if (managed && this.library) {
      const shared = this.library.managed.get(index) ?? allocate();
      this.library.managed.set(index, shared);
      if (!device.defects.has('managed-address-differs')) return shared;
    }
    const own = allocate(this.context);
    this.owned.push(own);
    return own;
  }
}
