import type { KernelFault } from '../../errors';
import { type Checks, FOOTPRINT_PAGE_BYTES } from '../../launch';
import type { AccessSite } from '../site';
import type { Window } from '../window';
import { AccessOrder } from './access-order';

export const PAGE_SHIFT = Math.log2(FOOTPRINT_PAGE_BYTES);
/**
 * A page's history has three planes: each word's last write, and two of its reads. In each, a word has a
 * time and then who made the access.
 */
export const PLANE = FOOTPRINT_PAGE_BYTES / 2;

/** How much global memory one launch keeps a history of: 16 MiB, and 1 MiB that it only reads. */
const HISTORY_PAGES = 4096;
const READ_HISTORY_PAGES = 256;
const SPARE_HISTORIES = 1536;
const REMEMBERED_READS = 2 ** 16;

const Words = Int32Array;
/** Much faster than a typed array's own, and it takes one. */
const findByte = Buffer.prototype.indexOf as (this: Uint8Array, byte: number) => number;
const spareHistories: Int32Array[] = [];

/** What the checks know of one page. */
export class Page {
  history: Int32Array | undefined = undefined;
  /** How much of the history is in use. The planes of reads are cleared at the first read. */
  historyEnd = PLANE;
  /** The launch's footprint here, and that of the work which may run beside it. */
  used: Int32Array | undefined = undefined;
  rivals: Int32Array | undefined = undefined;
  /** Set when all of it is known to have been written. */
  isFilled = false;

  startReads(): void {
    this.history?.fill(0, PLANE);
    this.historyEnd = 3 * PLANE;
  }
}

/** What the checks know of one window. */
export class Shadow {
  /** What to add to an offset in the window for one from the start of its first page. */
  readonly skew: number;
  readonly pages = new Map<number, Page>();
  /** Those that have been made ready in this slice. */
  readonly open: (Page | undefined)[];
  /** Earlier accesses were to a block that has since given this memory up. */
  since = 1;

  constructor(
    readonly window: Window,
    readonly space: 'global' | 'shared',
    readonly initialised: Uint8Array | undefined,
  ) {
    this.skew = (window.base % FOOTPRINT_PAGE_BYTES) | 0;
    const count = ((this.skew + window.end) >> PAGE_SHIFT) + 1;
    this.open = new Array<Page | undefined>(count).fill(undefined);
  }
}

/** A write that races with something. It is a fault only if it changes what the memory holds. */
export interface Conflict {
  readonly bytes: Uint8Array;
  readonly before: Uint8Array;
  readonly fault: () => KernelFault;
}

/** The state of one launch's checks. */
export class Checker extends AccessOrder {
  conflict: Conflict | undefined = undefined;
  /** The latest reads of unwritten memory whose values may yet be used. */
  private readonly unwrittenReads: (() => KernelFault)[] = [];
  private readCount = 0;
  private readonly shadows = new Map<Window, Shadow>();
  private readonly histories: Int32Array[] = [];
  private globalHistories = 0;
  private readHistories = 0;

  private readonly opened: [Shadow, number][] = [];

  constructor(private readonly checks: Checks) {
    super();
  }

  shadowOfGlobal(window: Window): Shadow {
    let shadow = this.shadows.get(window);
    if (!shadow) {
      const initialised = this.checks.uninitialised ? window.region.initialised : undefined;
      this.shadows.set(window, (shadow = new Shadow(window, 'global', initialised)));
    }
    return shadow;
  }

  shadowOfShared(window: Window): Shadow {
    const initialised = this.checks.uninitialised ? new Uint8Array(window.end) : undefined;
    return new Shadow(window, 'shared', initialised);
  }

  /** Makes a page ready for an access, in the present slice. */
  open(shadow: Shadow, index: number, { writes }: AccessSite): Page {
    const { races, footprint } = this.checks;
    const { window, skew, initialised } = shadow;
    const page = shadow.pages.get(index) ?? new Page();
    const isGlobal = shadow.space === 'global';
    if (races && !page.history && (!isGlobal || this.mayKeepHistory(writes))) {
      page.history = spareHistories.pop()?.fill(0, 0, PLANE) ?? new Words(3 * PLANE);
      this.histories.push(page.history);
    }
    if (shadow.open[index]) return page;
    shadow.pages.set(index, (shadow.open[index] = page));
    page.isFilled = !initialised;
    if (!isGlobal) return page;

    // Between slices, other work may start or change the memory.
    this.opened.push([shadow, index]);
    const start = index * FOOTPRINT_PAGE_BYTES - skew;
    const first = start - window.first;
    const flags = initialised?.subarray(first < 0 ? 0 : first, first + FOOTPRINT_PAGE_BYTES);
    page.isFilled = !flags || findByte.call(flags, 0) < 0;
    if (races && footprint) {
      page.used ??= footprint.used(window.base + start);
      page.rivals = footprint.rivals(window.base + start);
    }
    return page;
  }

  closePages(): void {
    for (const [shadow, index] of this.opened.splice(0)) shadow.open[index] = undefined;
  }

  get hasRoomForHistory(): boolean {
    return this.checks.races === true && this.globalHistories < HISTORY_PAGES;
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
