import { hash } from 'node:crypto';
import { PAGE, type Page, type PagePool } from './pages';

/** What the scheduler needs to know of a request. */
export interface Demand {
  /** The tokens known so far. The engine appends each one that is sampled. */
  readonly tokens: readonly number[];
  /** Logits are wanted after each position from `from` up to `to`. */
  readonly from: number;
  readonly to: number;
  /** Whether a step may take its token from the device, before the host has seen it. */
  readonly runsAhead: boolean;
}

/** One sequence's part of a step. */
export interface Span<Request, Memory> {
  readonly request: Request;
  /** Its row in the tables that the device keeps for running sequences. */
  readonly slot: number;
  /** Whether it has just been given that slot. */
  readonly admitted: boolean;
  readonly pages: readonly Page<Memory>[];
  /** Its first position, and how many it has. */
  readonly start: number;
  readonly count: number;
  /** How many of its last positions give logits. */
  readonly outputs: number;
}

interface Sequence<Request, Memory> {
  readonly request: Request;
  /** Orders sequences by their arrival. */
  readonly serial: number;
  /** The name of each full page's prefix. */
  readonly prefixes: string[];
  pages: Page<Memory>[];
  slot: number;
  /** How many positions are in its pages, once the steps planned so far have run. */
  planned: number;
  published: number;
  nextOutput: number;
}

/**
 * Continuous batching, first come first served. Steps must run in the order that they were planned,
 * which is what lets a page or a slot pass to another sequence with no wait.
 */
export class Scheduler<Request extends Demand, Memory> {
  /** Positions that were found in pages rather than computed. */
  reusedTokens = 0;
  preemptions = 0;
  readonly #running: Sequence<Request, Memory>[] = [];
  readonly #waiting: Sequence<Request, Memory>[] = [];
  readonly #freeSlots: number[];
  #added = 0;
  #horizon = Infinity;

  constructor(
    private readonly pool: PagePool<Memory>,
    private readonly limits: { readonly maxBatch: number; readonly chunk: number },
  ) {
    this.#freeSlots = Array.from({ length: limits.maxBatch }, (_, slot) => slot);
  }

  get running(): number {
    return this.#running.length;
  }

  get waiting(): number {
    return this.#waiting.length;
  }

  /** The request that is next to be admitted. */
  get next(): Request | undefined {
    return this.#waiting[0]?.request;
  }

  /** Whether the next request came too late to be admitted. */
  get isHeldBack(): boolean {
    return this.#waiting[0]?.serial >= this.#horizon;
  }

  /** Lets the requests so far be admitted. Later ones are held back until the next call. */
  letIn(): void {
    this.#horizon = this.#added;
  }

  add(request: Request): void {
    const progress = { serial: this.#added++, planned: 0, published: 0, nextOutput: request.from };
    this.#waiting.push({ request, prefixes: [], pages: [], slot: -1, ...progress });
  }

  remove(request: Request): void {
    for (const list of [this.#running, this.#waiting]) {
      const index = list.findIndex((sequence) => sequence.request === request);
      if (index < 0) continue;
      const [sequence] = list.splice(index, 1);
      if (list === this.#running) this.#vacate(sequence);
    }
  }

  /** The next step, with single tokens first. It is empty when nothing can run yet. */
  plan(): Span<Request, Memory>[] {
    const spans: Span<Request, Memory>[] = [];
    let { chunk: tokensLeft, maxBatch: outputsLeft } = this.limits;
    for (let i = 0; tokensLeft > 0 && outputsLeft > 0; i++) {
      const admitted = i === this.#running.length;
      if (admitted && !this.#admit()) break;
      const sequence = this.#running[i];
      const { request, slot, planned: start, nextOutput } = sequence;
      const known = Math.max(request.tokens.length, request.runsAhead ? nextOutput + 1 : 0);
      const end = Math.min(known, request.to, start + tokensLeft, nextOutput + outputsLeft);
      if (end <= start) continue;
      if (!this.#growOrPreempt(sequence, end)) break;

      const outputs = Math.max(end - nextOutput, 0);
      const count = end - start;
      spans.push({ request, slot, admitted, pages: sequence.pages, start, count, outputs });
      sequence.planned = end;
      sequence.nextOutput += outputs;
      tokensLeft -= count;
      outputsLeft -= outputs;
      this.#publish(sequence);
    }
    return spans.sort((a, b) => Number(a.count > 1) - Number(b.count > 1));
  }

  /** Starts the first waiting sequence, if there is a slot, and memory for all its tokens. */
  #admit(): boolean {
    const sequence = this.#waiting[0];
    if (!sequence || this.isHeldBack || this.#freeSlots.length === 0) return false;
    const { length } = sequence.request.tokens;
    // Pre-empted while its last token was being sampled.
    if (length <= sequence.nextOutput) return false;

    const found: Page<Memory>[] = [];
    while ((found.length + 1) * PAGE <= sequence.nextOutput) {
      const page = this.pool.find(this.#prefix(sequence, found.length));
      if (!page) break;
      found.push(page);
    }
    const shared = found.filter((page) => page.users > 0).length;
    if (Math.ceil(length / PAGE) - shared > this.pool.room) return false;
    for (const page of found) this.pool.share(page);
    sequence.pages = [...found];
    if (!this.#grow(sequence, length)) {
      this.pool.release(sequence.pages);
      return false;
    }

    sequence.slot = this.#freeSlots.shift() as number;
    sequence.published = found.length;
    sequence.planned = found.length * PAGE;
    this.reusedTokens += sequence.planned;
    this.#running.push(sequence);
    this.#waiting.shift();
    return true;
  }

  #grow({ pages }: Sequence<Request, Memory>, length: number): boolean {
    while (pages.length * PAGE < length) {
      const page = this.pool.take();
      if (!page) return false;
      pages.push(page);
    }
    return true;
  }

  /** Takes pages from the youngest sequences. False if that came to this one itself. */
  #growOrPreempt(sequence: Sequence<Request, Memory>, length: number): boolean {
    while (!this.#grow(sequence, length)) {
      const youngest = this.#running.pop() as Sequence<Request, Memory>;
      this.#vacate(youngest);
      this.#waiting.unshift(youngest);
      this.preemptions++;
      if (youngest === sequence) return false;
    }
    return true;
  }

  #vacate(sequence: Sequence<Request, Memory>): void {
    this.#publish(sequence);
    this.pool.release(sequence.pages);
    this.#freeSlots.push(sequence.slot);
  }

  #publish(sequence: Sequence<Request, Memory>): void {
    const full = Math.floor(Math.min(sequence.planned, sequence.request.tokens.length) / PAGE);
    for (; sequence.published < full; sequence.published++) {
      const { pages, published } = sequence;
      this.pool.publish(pages[published], this.#prefix(sequence, published));
    }
  }

  /** Pages are asked for in order. The hash is strong so that no prompt can borrow another's page. */
  #prefix({ prefixes, request }: Sequence<Request, Memory>, page: number): string {
    return (prefixes[page] ??= hash(
      'sha256',
      `${prefixes[page - 1]} ${request.tokens.slice(page * PAGE, (page + 1) * PAGE).join()}`,
    ));
  }
}
