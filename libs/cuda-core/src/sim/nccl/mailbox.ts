import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * One rank's messages to and from the others of a communicator. Each is a file in the temporary
 * folder until it is taken, so that ranks may be in any thread or process of this machine.
 */
export class Mailbox {
  readonly #folder = tmpdir();

  constructor(
    readonly id: string,
    readonly rank: number,
  ) {}

  post(to: number, tag: string, message: Uint8Array): void {
    const path = this.#path(this.rank, to, tag);
    writeFileSync(`${path}.draft`, message, { mode: 0o600, flag: 'wx' });
    renameSync(`${path}.draft`, path);
  }

  take(from: number, tag: string): Buffer | undefined {
    const path = this.#path(from, this.rank, tag);
    if (!existsSync(path)) return undefined;
    try {
      return readFileSync(path);
    } catch {
      // Another rank's abort has just removed it.
      return undefined;
    } finally {
      rmSync(path, { force: true });
    }
  }

  /** Removes the messages for this rank, or after an abort every rank's, since none will be wanted. */
  clear(aborted: boolean): void {
    const mine = new RegExp(`^warpline-${this.id}-\\d+-${aborted ? '\\d+' : this.rank}-[\\w-]+$`);
    for (const name of readdirSync(this.#folder)) {
      if (mine.test(name)) rmSync(join(this.#folder, name), { force: true });
    }
  }

  #path(from: number, to: number, tag: string): string {
    return join(this.#folder, `warpline-${this.id}-${from}-${to}-${tag}`);
  }
}
