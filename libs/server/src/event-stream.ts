import { STALL_MS } from './limits';
import { Refusal } from './refusal';

const eventOf = (data: object) => `data: ${JSON.stringify(data)}\n\n`;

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
    this.#unsent += eventOf(data);
    this.#flush();
  }

  end(): void {
    if (this.#isClosed) return;
    this.#unsent += 'data: [DONE]\n\n';
    this.#hasEnded = true;
    this.#stall = setTimeout(() => this.drop(), STALL_MS);
    this.#flush();
  }

  /** Gives up on the reader. If it reads on, it finds an error, so that it cannot take a part for the whole. */
  drop(): void {
    if (this.#isClosed) return;
    const { body } = new Refusal(408, 'timeout', 'The rest of the answer was not read in time');
    this.#finish(Buffer.from(eventOf(body)));
  }

  #flush(): void {
    if (this.#isClosed || !this.#isWanted || this.#unsent === '') return;
    const bytes = Buffer.from(this.#unsent);
    [this.#unsent, this.#isWanted] = ['', false];
    if (this.#hasEnded) this.#finish(bytes);
    else this.#controller.enqueue(bytes);
  }

  #finish(last: Uint8Array): void {
    this.#controller.enqueue(last);
    this.#controller.close();
    this.#close();
  }

  #close(): void {
    clearTimeout(this.#stall);
    [this.#unsent, this.#isClosed] = ['', true];
    this.#onClosed();
  }
}
