/** Turns a generation's bytes into text: whole characters only, and nothing of a stop string. */
export class TextStream {
  /** Whether a stop string has been met. */
  stopped = false;
  readonly #decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  readonly #stops: readonly string[];
  #dropsSpace: boolean;
  /** Text that may turn out to start a stop string. */
  #held = '';

  /** `dropsSpace` leaves out a first space, which SentencePiece puts before every text. */
  constructor(stops: readonly string[], dropsSpace: boolean) {
    this.#stops = stops;
    this.#dropsSpace = dropsSpace;
  }

  /** The text that these bytes release. The last ones release whatever was held. */
  push(bytes: Uint8Array, isLast: boolean): string {
    let text = this.#held + this.#decoder.decode(bytes, { stream: !isLast });
    if (this.#dropsSpace && text !== '') {
      this.#dropsSpace = false;
      text = text.replace(/^ /, '');
    }
    const found = this.#stops.map((stop) => text.indexOf(stop)).filter((at) => at >= 0);
    this.stopped = found.length > 0;
    if (this.stopped) return text.slice(0, Math.min(...found));

    let free = isLast || this.#stops.length === 0 ? text.length : 0;
    while (free < text.length && !this.#startsStop(text.slice(free))) free++;
    this.#held = text.slice(free);
    return text.slice(0, free);
  }

  #startsStop(text: string): boolean {
    return this.#stops.some((stop) => stop.startsWith(text));
  }
}
