import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Sample } from './warpline/bench';

/** A process that runs jobs on request, checks their results itself, and exits if one is wrong. */
export class Contender implements AsyncDisposable {
  readonly #child;
  readonly #lines: AsyncIterator<string, undefined>;
  readonly #closed: Promise<unknown>;

  constructor(readonly command: readonly string[]) {
    this.#child = spawn(command[0], command.slice(1), { stdio: ['pipe', 'pipe', 'inherit'] });
    this.#closed = once(this.#child, 'close');
    this.#lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
  }

  async run(job: string): Promise<Sample> {
    this.#child.stdin.write(`${job}\n`);
    const { value } = await this.#lines.next();
    if (value === undefined) throw new Error(`${this.command.join(' ')} failed at ${job}`);
    return JSON.parse(value) as Sample;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#child.stdin.end();
    await this.#closed;
  }
}
