import { STALL_MS } from './limits';

/**
 * Server-sent events. Sending never waits for the reader, so a slow one keeps no model loaded.
 * What has piled up goes out in one piece.
 */
export class EventStream {
  readonly response: Response;
  /** Resolves when the reader has had everything, has gone, or has stalled. */
  readonly closed: Promise<void>;
  #unsent = '';
  #hasEnded = false;
  #isClosed = false;
  #isWanted = false;
  #stall: NodeJS.Timeout | undefined;
  #controller!: ReadableStreamDefaultController<Uint8Array>;
  #onClosed!: () => void;

  constructor(onCancel: () => void) {
    this.closed = new Promise((resolve) => (this.#onClosed = resolve));
    const source = {
      start: (controller: ReadableStreamDefaultController<Uint8Array>) =>
        void (this.#controller = controller),
      pull: () => {
        this.#isWanted = true;
        this.#flush();
      },
      cancel: () => {
        this.#close();
        onCancel();
      },
    };
    const headers = {
      'Content-Type': 'text/event-stream',
      'Cache-Control': 'no-cache',
      'X-Accel-Buffering': 'no',
    };
    this.response = new Response(new ReadableStream(source, { highWaterMark: 0 }), { headers });
  }

  send(data: object): void {
    this.#unsent += `data: ${JSON.stringify(data)}\n\n`;
    this.#flush();
  }

  end(): void {
    if (this.#isClosed) return;
    this.#unsent += 'data: [DONE]\n\n';
    this.#hasEnded = true;
    this.#stall = setTimeout(() => this.drop(), STALL_MS);
    this.#flush();
  }

  /** Gives up on the reader. */
  drop(): void {
    if (!this.#isClosed) this.#controller.close();
    this.#close();
  }

  #flush(): void {
    if (this.#isClosed || !this.#isWanted || this.#unsent === '') return;
    const bytes = Buffer.from(this.#unsent);
    [this.#unsent, this.#isWanted] = ['', false];
    this.#controller.enqueue(bytes);
    if (this.#hasEnded) this.drop();
  }

  #close(): void {
    clearTimeout(this.#stall);
    [this.#unsent, this.#isClosed] = ['', true];
    this.#onClosed();
  }
}
