import { type Device, DriverError } from '@warpline/cuda-core';
import { CapacityError, MemoryBudget, paddedBytes, type Reservation } from '@warpline/model-cache';
import { setTimeout as sleep } from 'node:timers/promises';
import { LlmError } from '../errors';
import { unlessAborted } from '../unless-aborted';
import type { Stage } from './stage';

/** How long a model waits for memory that no other model is going to give up. */
export const STARVATION_MS = 10_000;
export const RETRY_MS = 20;

/** The pool of device memory grows in large steps, and graphs take some too. */
const SPARE_BYTES = 64 * 2 ** 20;

const anyMemory = new MemoryBudget(Infinity);
/** This thread's models that hold memory. */
const residents = new Set<Residence>();
/** The last in the line to enter each budget, on each device. */
const lines = new WeakMap<MemoryBudget, Map<Device, Promise<unknown>>>();

/** Options of {@link Residence.enter}. */
export interface EntryOptions {
  readonly signal: AbortSignal;
  /** Hears of the bytes of weights that have been loaded. */
  readonly onProgress?: (done: number, total: number) => void;
}

export const isOutOfMemory = (error: unknown) =>
  error instanceof DriverError && error.code === 'OUT_OF_MEMORY';

/**
 * A model's stay in a budget: the lease of its weights, and room for its working memory and pages.
 * Models enter one at a time, and only the one that is entering waits while it holds memory. The
 * others run or leave, so there is no deadlock.
 */
export class Residence {
  /** Called when something else has found no room. */
  onWanted = () => {};
  /** Whether it has all that a step needs. */
  isIn = false;
  /** How often it has had to load weights. */
  loads = 0;
  #reservations: Reservation[] = [];
  /** The pages that exist, that it has room for, and that it keeps room for whoever asks. */
  #pages = { made: 0, reserved: 0, least: 0 };
  #leaving: Promise<unknown> | undefined;

  constructor(
    private readonly budget: MemoryBudget,
    readonly stages: readonly Stage[],
  ) {}

  /** Whether something is waiting for its room. */
  get isWanted(): boolean {
    return this.isIn && this.#reservations.some(({ wanted }) => wanted);
  }

  /** The bytes of its weights that are on the devices, leased or not. */
  get weightBytes(): number {
    const { cache } = this.stages[0].common;
    return cache.disposed ? 0 : cache.stats().usedBytes;
  }

  /** Waits for its turn and for room, with that of some pages, and loads what was evicted. */
  async enter(pages: number, { signal, onProgress }: EntryOptions): Promise<void> {
    const { stages } = this;
    await this.#leaving;
    const [turn, pass] = this.#joinLine();
    const total = paddedBytes(stages.flatMap(({ weights }) => weights.plan.resident));
    const isLoad = this.weightBytes < total;
    const progress = new Map<Stage, number>();
    const bytes = sum(stages.map(({ weights }) => weights.bytes));
    const hold = (stage: Stage) =>
      stage.weights.hold(signal, (bytesDone) => {
        // Once bytes arrive it has its room, and a slow disk need hold up nobody else.
        if (progress.set(stage, bytesDone).size === stages.length) pass();
        onProgress?.(sum(progress.values()), bytes);
      });
    try {
      await unlessAborted(turn, signal);
      this.#pages = { made: 0, reserved: pages, least: pages };
      for (const stage of stages) {
        const options = { signal, label: 'a model', onWanted: () => this.isIn && this.onWanted() };
        const reserve = () => this.budget.reserve(stage.roomFor(pages), stage.context, options);
        this.#reservations.push(await this.#persist(reserve, signal));
        await this.#persist(() => stage.open(), signal);
      }
      const loads = stages.map((stage) => this.#persist(() => hold(stage), signal));
      await Promise.allSettled(loads);
      await Promise.all(loads);
      if (isLoad) await this.relieveDevices();
    } catch (error) {
      await this.leave();
      throw error;
    } finally {
      pass();
    }
    this.isIn = true;
    this.loads += Number(isLoad);
    residents.add(this);
  }

  /** Frees its working memory, and lets its weights be evicted. Its pages must be gone. It never rejects. */
  async leave(): Promise<void> {
    this.isIn = false;
    residents.delete(this);
    const reservations = this.#reservations.splice(0);
    const closed = Promise.allSettled([this.#leaving, ...this.stages.map((s) => s.close())]);
    await (this.#leaving = closed.then(() => reservations.forEach((room) => room.dispose())));
  }

  /** Counts one more page, if there is room for it now. */
  addPage(): boolean {
    const { made, reserved } = this.#pages;
    if (made === reserved && !this.#reserve(made + 1)) return false;
    this.#pages.made++;
    return true;
  }

  /** The room of a page that is freed is kept until it is wanted, so a model alone seldom asks for any. */
  removePage(): void {
    this.#pages.made--;
  }

  /** Gives up the room that no page is using. */
  shrink(): void {
    const pages = Math.max(this.#pages.made, this.#pages.least);
    if (pages < this.#pages.reserved) this.#reserve(pages);
  }

  /** A device can be full where the budget is not. Asking it for spare room makes all that is idle give way. */
  async relieveDevices(): Promise<void> {
    const relieve = async (stage: Stage) => {
      using probe = await anyMemory.reserve(0, stage.context);
      probe.resize(stage.roomFor(1) + SPARE_BYTES);
    };
    // The next step meets the same fault, and reports it.
    await Promise.allSettled(this.stages.map(relieve));
  }

  #reserve(pages: number): boolean {
    const resize = (count: number) =>
      this.#reservations.every((room, i) => room.resize(this.stages[i].roomFor(count)));
    if (!resize(pages)) return (resize(this.#pages.reserved), false);
    this.#pages.reserved = pages;
    return true;
  }

  /** Gives the moment when those before it have passed, and what lets the next one go. */
  #joinLine(): [turn: Promise<unknown>, pass: () => void] {
    const line = lines.get(this.budget) ?? new Map<Device, Promise<unknown>>();
    lines.set(this.budget, line);
    const devices = this.stages.map(({ context }) => context.device);
    const turn = Promise.all(devices.map((device) => line.get(device)));
    let pass!: () => void;
    const passed = new Promise<void>((resolve) => (pass = resolve));
    const last = turn.then(() => passed);
    for (const device of devices) line.set(device, last);
    return [turn, pass];
  }

  /** Tries for memory for as long as another model's requests are in the way, and otherwise for a while. */
  async #persist<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
    for (let since = performance.now(); ;) {
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof CapacityError || isOutOfMemory(error))) throw error;
        const hasWaited = error instanceof CapacityError && error.leases.length > 0;
        if (hasWaited && [...residents].some(({ isWanted }) => isWanted)) since = performance.now();
        if (performance.now() - since >= STARVATION_MS - RETRY_MS) {
          const message = `The model had no memory for ${STARVATION_MS / 1000} s. ${(error as Error).message}`;
          throw new LlmError('NO_MEMORY', message, { cause: error });
        }
        if (!hasWaited)
          await unlessAborted(Promise.all([this.relieveDevices(), sleep(RETRY_MS)]), signal);
      }
    }
  }
}

const sum = (values: Iterable<number>) => [...values].reduce((a, b) => a + b, 0);
