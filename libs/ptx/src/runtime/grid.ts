import type { Dim3, ExecutionDefect, LaunchOptions } from '../launch';
import { Checker } from './checks/checker';
import type { AccessSite } from './site';
import type { Entry } from './thread';
import { NO_MEMORY, Segment, Window } from './window';

/** Shared memory starts after a part that the system reserves, as on hardware. */
export const RESERVED_SHARED_BYTES = 1024;
const WORKSPACE_BYTES = 64;
const MAPPED_SHARED_BYTES = 2 ** 20;
const RECENT_WINDOWS = 8;
const { performance, WeakMap: WeakCache } = globalThis;
const { floor } = Math;

/** A stretch of a block's shared memory that may be used. */
export interface SharedVariable {
  readonly label: string;
  readonly start: number;
  readonly end: number;
}

/** A kernel's generated code, with what the scheduler must know of it. */
export interface Program {
  readonly name: string;
  readonly entry: Entry;
  readonly resumable: boolean;
  /** The rough number of instructions in one pass through the kernel. */
  readonly cost: number;
  /** The arguments of the launch whose slice is running. To V8 their address is a constant. */
  readonly params: Window;
  readonly sharedBytes: number;
  /** Where dynamic shared memory starts. */
  readonly dynamicSharedStart: number;
  /** Its static shared variables, lowest first. */
  readonly sharedVariables: readonly SharedVariable[];
  /** The most registers that a lane hands to one matrix instruction. */
  readonly fragmentRegisters: number;
  /** The length of each thread's `words`. */
  readonly threadWords: number;
  /** Its instructions that access memory, by the number in their stamps. */
  readonly sites: readonly (AccessSite | undefined)[];
}

export function volume([x, y, z]: Dim3): number {
  return x * y * z;
}

const windows = new WeakCache<object, Window>();

/** What all the threads of one launch have in common. Generated code reads the fields. */
export class Grid {
  readonly params: Uint8Array;
  readonly workspace: Window | undefined;
  readonly variables: readonly number[];
  readonly blocks: Dim3;
  readonly threads: Dim3;
  readonly smIds: readonly number[];
  readonly dynamicSharedBytes: number;
  readonly sharedVariables: readonly SharedVariable[];
  /** 1 for each 16 bytes of a block's shared memory that lie wholly within one variable. */
  readonly sharedMap: Uint8Array;
  readonly checker: Checker | undefined;
  /** What a block would take on hardware, which has no gaps between the variables. */
  readonly sharedBytes: number;
  /** The one memory of all blocks or all threads, under the defects that share it. */
  leakedShared: Window | undefined;
  leakedLocal: Window | undefined;
  atomicUpdates = 0;
  private recent: Window[] = [];
  private readonly usedSites: AccessSite[] = [];

  constructor(
    readonly program: Program,
    readonly options: LaunchOptions,
    readonly clusterShape: Dim3,
    readonly hasClusters: boolean,
  ) {
    this.params = new Uint8Array(options.params.subarray(0, program.params.end));
    if (options.cooperative) {
      this.workspace = Window.allocate(WORKSPACE_BYTES, Segment.workspace * 2 ** 32);
    }
    this.variables = options.variables ?? [];
    this.blocks = options.grid;
    this.threads = options.block;
    this.smIds = options.device?.smIds ?? [0];
    this.dynamicSharedBytes = options.dynamicSharedBytes ?? 0;
    this.sharedBytes = program.sharedBytes + this.dynamicSharedBytes;
    const start = program.dynamicSharedStart;
    const dynamic = { label: 'dynamic shared memory', start, end: start + this.dynamicSharedBytes };
    this.sharedVariables = program.sharedVariables.concat(dynamic.end > start ? dynamic : []);
    const sharedEnd = Math.min(this.sharedVariables.at(-1)?.end ?? 0, MAPPED_SHARED_BYTES);
    this.sharedMap = sharedEnd ? new Uint8Array(sharedEnd >> 4) : NO_MEMORY.u8;
    for (const { start, end } of this.sharedVariables) {
      this.sharedMap.fill(1, (start + 15) >> 4, end >> 4);
    }
    const { checks } = options;
    this.checker = checks?.races || checks?.uninitialised ? new Checker(checks) : undefined;
  }

  get smCount(): number {
    return this.options.device?.smCount ?? this.smIds.reduce((a, b) => (a > b ? a : b)) + 1;
  }

  /** Nanoseconds. */
  clock(): number {
    return floor(this.options.device?.clock?.() ?? performance.now() * 1e6);
  }

  hasDefect(defect: ExecutionDefect): boolean {
    return this.options.defects?.includes(defect) ?? false;
  }

  /** The window of global memory that holds an address. */
  find(address: number): Window | undefined {
    for (const window of this.recent) if (holds(window, address)) return window;
    if (this.workspace && holds(this.workspace, address)) return this.workspace;
    const region = address >= 0 && address < 2 ** 48 && this.options.memory.find(address);
    if (!region) return undefined;
    let window = windows.get(region);
    if (!window) windows.set(region, (window = new Window(region)));
    if (this.recent.push(window) > RECENT_WINDOWS) this.recent.shift();
    return window;
  }

  track(site: AccessSite): void {
    if (!site.listed) this.usedSites.push(site);
    site.listed = true;
  }

  /** Drops all that is remembered of global memory, which the host is then free to change. */
  forgetMemory(): void {
    for (const site of this.usedSites) site.forget();
    this.usedSites.length = 0;
    this.recent = [];
    this.checker?.closePages();
  }
}

function holds(window: Window, address: number): boolean {
  const offset = address - window.base;
  return offset >= window.first && offset < window.end;
}
