import {
  type AllocationInfo,
  type Dim3,
  type GlobalMemory,
  KernelFault,
  type LaunchOptions,
  type MemoryRegion,
  parseModule,
  type PtxModule,
} from '..';

export const PREAMBLE = '.version 8.0\n.target sm_90\n.address_size 64\n';

type Allocation = MemoryRegion & AllocationInfo & { freed: boolean };

/** Global memory made of typed arrays, with gaps between them. */
export class TestMemory implements GlobalMemory {
  readonly allocations: Allocation[] = [];
  // Just below a multiple of 2^32, so that address arithmetic has to carry.
  private next = 0x7f00_0000_0000 - 256;

  add(view: ArrayBufferView, extra: Partial<MemoryRegion> = {}): number {
    const { buffer, byteOffset, byteLength: length } = view;
    const base = this.next;
    this.allocations.push({ base, length, buffer, byteOffset, freed: false, ...extra });
    this.next += Math.ceil(length / 256) * 256 + 4096;
    return base;
  }

  free(address: number): boolean {
    const allocation = this.find(address);
    if (allocation) allocation.freed = true;
    return allocation?.base === address;
  }

  find(address: number): Allocation | undefined {
    return this.allocations.find(
      (a) => !a.freed && address >= a.base && address < a.base + a.length,
    );
  }

  nearest(address: number): Allocation | undefined {
    const distance = (a: Allocation) => Math.max(a.base - address, address - a.base - a.length);
    return this.allocations.toSorted((a, b) => distance(a) - distance(b))[0];
  }
}

export type TestArgument = ArrayBufferView | number | bigint;

export interface TestLaunch extends Partial<Omit<LaunchOptions, 'grid' | 'block' | 'memory'>> {
  readonly kernel?: string;
  readonly grid?: number | Dim3;
  readonly block?: number | Dim3;
  readonly memory?: TestMemory;
}

function placeVariables(module: PtxModule, memory: TestMemory): number[] {
  const contents = module.variables.map(({ size }) => new Uint8Array(size));
  const addresses = contents.map((bytes) => memory.add(bytes));
  contents.forEach((bytes, index) => bytes.set(module.initialBytes(index, addresses)));
  return addresses;
}

/** Prepares a launch. Typed arrays are passed as pointers, and the kernel works on them in place. */
export function start(ptx: string | PtxModule, args: TestArgument[], launch: TestLaunch = {}) {
  const module = typeof ptx === 'string' ? parseModule(ptx) : ptx;
  const { kernel: name = module.kernelNames[0], memory = new TestMemory() } = launch;
  const kernel = module.kernel(name);
  if (!kernel) throw new Error(`There is no kernel ${name}`);
  const params = Buffer.alloc(kernel.paramBytes);
  kernel.params.forEach(({ type, offset, size, isArray }, index) => {
    const arg = args[index];
    if (typeof arg === 'object' && isArray) params.set(new Uint8Array(arg.buffer), offset);
    else if (type === 'f32') params.writeFloatLE(Number(arg), offset);
    else if (type === 'f64') params.writeDoubleLE(Number(arg), offset);
    else {
      const value = BigInt(typeof arg === 'object' ? memory.add(arg) : arg);
      params.set(new Uint8Array(BigUint64Array.of(value).buffer, 0, size), offset);
    }
  });
  const shape = (extents: number | Dim3 = 1): Dim3 =>
    typeof extents === 'number' ? [extents, 1, 1] : extents;
  const [grid, block] = [shape(launch.grid), shape(launch.block)];
  const variables = placeVariables(module, memory);
  return kernel.launch({ ...launch, grid, block, params, memory, variables });
}

/** Runs a launch to its end, failing rather than hanging if it has none. */
export function run(ptx: string | PtxModule, args: TestArgument[], launch?: TestLaunch): void {
  const execution = start(ptx, args, launch);
  for (let slice = 0; slice < 2000; slice++) if (execution.run(1_000_000) === 'done') return;
  throw new Error('The kernel did not finish');
}

/** The fault that a launch ends with. */
export function faultOf(...launch: Parameters<typeof run>): KernelFault {
  try {
    run(...launch);
  } catch (error) {
    if (error instanceof KernelFault) return error;
    throw error;
  }
  throw new Error('The kernel did not fault');
}

/**
 * A kernel `k` around some statements, which start on line 5. `%out` is its one parameter, `%t` the
 * thread's x index, `%b` the block's, and `%mine` the thread's own word of `%out`.
 */
export function kernelOf(body: string, declarations = ''): string {
  const setUp = `.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>, %t, %b; .reg .f32 %f<8>;
    .reg .b64 %rd<8>, %out, %mine; ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;
    mov.u32 %b, %ctaid.x; mov.u32 %r0, %ntid.x; mad.lo.u32 %r0, %b, %r0, %t;
    mad.wide.u32 %mine, %r0, 4, %out;`;
  const head = `${declarations} .visible .entry k(.param .u64 out) { ${setUp}`;
  return `${PREAMBLE}${head.replaceAll('\n', ' ')}\n${body}\n}\n`;
}

/** Runs {@link kernelOf}, and gives each thread's `%r1` at the end. */
export function resultsOf(body: string, launch: TestLaunch = {}, declarations = ''): number[] {
  const count = [launch.grid ?? 1, launch.block ?? 1].flat().reduce((a, b) => a * b);
  const out = new Int32Array(count);
  run(kernelOf(`${body}\nst.global.u32 [%mine], %r1;`, declarations), [out], launch);
  return [...out];
}
