import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { LanguageModel } from './models';
import { Refusal } from './refusal';

/** How long a schema may take to compile, or a mask to be made. */
const TIME_LIMIT_MS = 30_000;

/** What a grammar's thread starts with. Token `i` is `bytes` from `ends[i - 1]` to `ends[i]`. */
export interface GrammarData {
  readonly schema: string;
  readonly bytes: Uint8Array;
  readonly ends: Uint32Array;
  readonly endTokens: number[];
}

/** Asks which tokens may follow one more token of a text, or says that the text is done. */
export interface Question {
  readonly matcher: number;
  readonly token?: number;
  readonly done?: boolean;
}

/** Follows one text through a grammar. */
export interface Matcher extends Disposable {
  mask(generated: readonly number[]): Promise<Uint32Array>;
}

const vocabularies = new WeakMap<LanguageModel, Omit<GrammarData, 'schema'>>();

function vocabularyOf(model: LanguageModel): Omit<GrammarData, 'schema'> {
  const { tokenizer, vocabulary } = model;
  const tokens = Array.from({ length: vocabulary }, (_, token) => tokenizer.bytesOf(token));
  let end = 0;
  const ends = Uint32Array.from(tokens, ({ length }) => (end += length));
  const endTokens = tokenizer.endTokens.filter((token) => token < vocabulary);
  const found = { bytes: Buffer.concat(tokens), ends, endTokens };
  vocabularies.set(model, found);
  return found;
}

/**
 * A JSON Schema, compiled for a vocabulary by XGrammar. It has a thread of its own, because a schema
 * can take seconds, and can end the WebAssembly instance that holds it.
 */
export class Grammar implements AsyncDisposable {
  readonly #worker: Worker;
  /** Those who wait for an answer, in the order asked. */
  readonly #waiters: { resolve(mask: Uint32Array): void; reject(error: Error): void }[] = [];
  #failure: Error | undefined;
  #matchers = 0;

  private constructor(workerData: GrammarData) {
    // Under jest this file is in src/, and the thread needs the built one.
    const path = join(__dirname, '../dist/grammar-thread.js');
    this.#worker = new Worker(path, { workerData, execArgv: [], stdout: true, stderr: true });
    // What the library prints quotes the schema, which is for the client and not for the log.
    let printed = '';
    this.#worker.stdout.resume();
    this.#worker.stderr.on('data', (text) => (printed = `${printed}${text}`.slice(-2000)));
    this.#worker.on('message', (mask: Uint32Array) => this.#waiters.shift()?.resolve(mask));
    this.#worker.on('error', (error: NodeJS.ErrnoException) => {
      // A missing file is the installation's fault, not the client's.
      if (/MODULE_NOT_FOUND$/.test(String(error.code))) this.#failure ??= error;
      printed ||= String(error);
    });
    this.#worker.on('exit', () => this.#fail(/FATAL.*?:\d+: (.*)/.exec(printed)?.[1] ?? printed));
  }

  static async compile(
    model: LanguageModel,
    schema: string,
    signal: AbortSignal,
  ): Promise<Grammar> {
    const grammar = new Grammar({ ...(vocabularies.get(model) ?? vocabularyOf(model)), schema });
    signal.addEventListener('abort', () => grammar.#fail('nobody waits for it'));
    try {
      await grammar.#answer();
      return grammar;
    } catch (error) {
      await grammar[Symbol.asyncDispose]();
      throw error;
    }
  }

  get failed(): boolean {
    return this.#failure !== undefined;
  }

  matcher(): Matcher {
    const matcher = this.#matchers++;
    const ask = (question: Question) => this.#worker.postMessage(question);
    return {
      mask: async (generated) => {
        ask({ matcher, token: generated.at(-1) });
        const mask = await this.#answer();
        if (mask.some(Boolean)) return mask;
        throw cannotEnforce("none of the model's tokens can go on");
      },
      [Symbol.dispose]: () => ask({ matcher, done: true }),
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#worker.terminate();
  }

  async #answer(): Promise<Uint32Array> {
    if (this.#failure) throw this.#failure;
    const timer = setTimeout(
      () => this.#fail(`it takes over ${TIME_LIMIT_MS / 1000} s`),
      TIME_LIMIT_MS,
    );
    try {
      return await new Promise((resolve, reject) => this.#waiters.push({ resolve, reject }));
    } finally {
      clearTimeout(timer);
    }
  }

  #fail(problem: string): void {
    this.#failure ??= cannotEnforce(problem.slice(0, 300));
    for (const { reject } of this.#waiters.splice(0)) reject(this.#failure);
  }
}

const cannotEnforce = (problem: string) =>
  new Refusal(400, 'invalid_schema', `The schema cannot be enforced: ${problem}`);
