import type { KernelFault } from '../../errors';
import { type Checks, FOOTPRINT_PAGE_BYTES } from '../../launch';
import type { AccessSite } from '../site';
import type { Window } from '../window';
import { AccessOrder } from './access-order';

export const PAGE_SHIFT = Math.log2(FOOTPRINT_PAGE_BYTES);
/** For each word: its last write and two of its reads, each a time and then who made it. */
export const CELL_LENGTH = 6;

/** How much global memory one launch keeps a history of: 16 MiB, and 1 MiB that it only reads. */
const HISTORY_PAGES = 4096;
const READ_HISTORY_PAGES = 256;
const SPARE_HISTORIES = 1536;
const REMEMBERED_READS = 2 ** 16;

const Words = Int32Array;
const spareHistories: Int32Array[] = [];

/** What the race check knows of one page. */
export class Page {
  history: Int32Array | undefined = undefined;
  /** The launch's footprint here, and that of the work which may run beside it. */
  used: Int32Array | undefined = undefined;
  rivals: Int32Array | undefined = undefined;
  /** The slice in which `rivals` was last asked for. */
  slice = -1;
}

/** What the checks know of one window. */
export class Shadow {
  /** What to add to an offset in the window for one from the start of its first page. */
  readonly skew: number;
  readonly pages: (Page | undefined)[];
  /** Earlier accesses were to a block that has since given this memory up. */
  since = 1;

  constructor(
    readonly window: Window,
    readonly space: 'global' | 'shared',
    readonly initialised: Uint8Array | undefined,
    races: boolean,
  ) {
    this.skew = (window.base % FOOTPRINT_PAGE_BYTES) | 0;
    const count = races ? ((this.skew + window.end) >> PAGE_SHIFT) + 1 : 0;
    this.pages = new Array<Page | undefined>(count).fill(undefined);
  }
}

/** A write that races with something. It is a fault only if it changes what the memory holds. */
export interface Conflict {
  readonly bytes: Uint8Array;
  readonly before: Uint8Array;
  readonly fault: () => KernelFault;
}

/** The state of one launch's checks. */
export class Checker {
  readonly order = new AccessOrder();
  readonly races: boolean;
  slice = 0;
  conflict: Conflict | undefined = undefined;
  /** The latest reads of unwritten memory whose values may yet be used. */
  private readonly unwrittenReads: (() => KernelFault)[] = [];
  private readCount = 0;
  private readonly shadows = new Map<Window, Shadow>();
  private readonly histories: Int32Array[] = [];
  private globalHistories = 0;
  private readHistories = 0;

  constructor(private readonly checks: Checks) {
    this.races = checks.races ?? false;
  }

  shadowOfGlobal(window: Window): Shadow {
    let shadow = this.shadows.get(window);
    if (!shadow) {
      const initialised = this.checks.uninitialised ? window.region.initialised : undefined;
      this.shadows.set(window, (shadow = new Shadow(window, 'global', initialised, this.races)));
    }
    return shadow;
  }

  shadowOfShared(window: Window): Shadow {
    const initialised = this.checks.uninitialised ? new Uint8Array(window.end) : undefined;
    return new Shadow(window, 'shared', initialised, this.races);
  }

  /** Makes a page ready for an access, in the present slice. */
  open(shadow: Shadow, index: number, { writes }: AccessSite): Page {
    const page = (shadow.pages[index] ??= new Page());
    const isGlobal = shadow.space === 'global';
    if (!page.history && (!isGlobal || this.mayKeepHistory(writes))) {
      page.history =
        spareHistories.pop()?.fill(0) ?? new Words((CELL_LENGTH * FOOTPRINT_PAGE_BYTES) / 4);
      this.histories.push(page.history);
    }
    const { footprint } = this.checks;
    if (isGlobal && footprint && page.slice !== this.slice) {
      const address = shadow.window.base - shadow.skew + index * FOOTPRINT_PAGE_BYTES;
      page.used ??= footprint.used(address);
      page.rivals = footprint.rivals(address);
    }
    page.slice = this.slice;
    return page;
  }

  get hasRoomForHistory(): boolean {
    return this.globalHistories < HISTORY_PAGES;
  }

  /** Gives a number above 0 by which {@link unwrittenRead} finds the fault. */
  rememberUnwritten(fault: () => KernelFault): number {
    const slot = this.readCount++ % REMEMBERED_READS;
    this.unwrittenReads[slot] = fault;
    return slot + 1;
  }

  unwrittenRead(number: number): KernelFault {
    return this.unwrittenReads[number - 1]();
  }

  /** Leaves the launch's memory for later ones. */
  finish(): void {
    for (const history of this.histories.splice(0)) {
      if (spareHistories.length < SPARE_HISTORIES) spareHistories.push(history);
    }
  }

  private mayKeepHistory(writes: boolean): boolean {
    if (!this.hasRoomForHistory) return false;
    if (!writes && this.readHistories++ >= READ_HISTORY_PAGES) return false;
    this.globalHistories++;
    return true;
  }
}
