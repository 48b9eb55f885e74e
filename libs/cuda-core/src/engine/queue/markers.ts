import type { ContextState } from '../context/context-state';
import { CUresult } from '../../driver/generated/enums';
import { Fifo } from '../../base/fifo';

interface Marker {
  event: number;
  /** Every operation up to this one has ended when the event has. */
  sequence: number;
  onPassed: (() => void) | undefined;
}

/** The events recorded on one stream to learn how far it has come, oldest first. */
export class Markers {
  /** The highest sequence number that has been marked. */
  latest = 0;
  /** How many markers have a callback. */
  watched = 0;
  readonly #pending = new Fifo<Marker>();

  constructor(
    private readonly context: ContextState,
    private readonly stream: number,
  ) {}

  get length(): number {
    return this.#pending.length;
  }

  record(sequence: number, onPassed?: () => void): number {
    const event = this.context.takeEvent();
    try {
      this.context.call('cuEventRecord', event, this.stream);
    } catch (error) {
      this.context.returnEvent(event);
      throw error;
    }
    this.#pending.push({ event, sequence, onPassed });
    this.latest = sequence;
    if (onPassed) this.watched++;
    return event;
  }

  /** The earliest event whose end shows that operation `sequence` has ended. */
  covering(sequence: number): number | undefined {
    return this.#pending.find((marker) => marker.sequence >= sequence)?.event;
  }

  /** Removes the oldest marker if the stream has passed it, and gives its sequence number. */
  takePassed(): number | undefined {
    const marker = this.#pending.head;
    if (!marker) return undefined;
    const result = this.context.driver.cuEventQuery(marker.event);
    if (result === CUresult.CUDA_ERROR_NOT_READY) return undefined;
    this.context.check(result, 'cuEventQuery');
    this.#drop(marker);
    return marker.sequence;
  }

  /** For when the stream is known to be empty, or dead. */
  clear(): void {
    for (let marker; (marker = this.#pending.head);) this.#drop(marker);
  }

  #drop(marker: Marker): void {
    this.#pending.shift();
    this.context.returnEvent(marker.event);
    if (marker.onPassed) {
      this.watched--;
      marker.onPassed();
    }
  }
}
