import { AbortError, DriverError } from '@warpline/cuda-core';
import { ModelFileError } from '@warpline/model-cache';
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { readBody } from './body';
import { EventStream } from './event-stream';
import { Grammar, type Matcher } from './grammar';
import { type Limits, MAX_CHARACTERS_A_TOKEN } from './limits';
import type { Metrics } from './metrics';
import type { LanguageModel, Models } from './models';
import { type Loan, Pool } from './pool';
import { Refusal, refusalFor } from './refusal';
import type { Choice, Task } from './task';

/** The schemas that stay compiled. Each has a thread and a copy of its vocabulary. */
const MAX_GRAMMARS = 8;

type TaskReader = (body: string, limits: Limits) => Task;

/** One request for text, from its arrival until its response has been read. */
interface Exchange {
  readonly began: number;
  readonly controller: AbortController;
  /** Only the first response counts. */
  respond(response: Response): void;
  events?: EventStream;
}

/** Runs requests for text: admits them, borrows what they need, and writes their answers. */
export class Service implements AsyncDisposable {
  /** Resolves if a device fails for good. */
  readonly fault: Promise<DriverError>;
  /** Why no request is taken any longer. */
  closure: Refusal | undefined;
  readonly #grammars: Pool<Grammar>;
  readonly #exchanges = new Map<Exchange, Promise<void>>();
  #onFault!: (error: DriverError) => void;

  constructor(
    private readonly models: Models,
    private readonly limits: Limits,
    private readonly metrics: Metrics,
    private readonly onError: (error: unknown, model?: string) => void,
  ) {
    this.#grammars = new Pool(MAX_GRAMMARS, onError);
    this.fault = new Promise((resolve) => (this.#onFault = resolve));
  }

  /** Requests that are waiting or under way. */
  get requests(): number {
    return this.#exchanges.size;
  }

  answer(request: Request, read: TaskReader): Promise<Response> {
    return new Promise((resolve) => {
      if (this.closure || this.requests >= this.limits.requests) {
        const message = `The server has ${this.requests} requests, which is its limit. Try again soon`;
        const refusal = this.closure ?? new Refusal(429, 'queue_full', message);
        this.metrics.responses.labels(`${refusal.status}`).inc();
        return resolve(refusal.response());
      }
      const exchange = {
        began: performance.now(),
        controller: new AbortController(),
        respond: resolve,
      };
      setMaxListeners(0, exchange.controller.signal);
      const done = this.#run(exchange, request, read).finally(() =>
        this.#exchanges.delete(exchange),
      );
      this.#exchanges.set(exchange, done);
    });
  }

  /** Takes no more requests, and waits for those under way. The signal fails what is left of them. */
  async drain(signal?: AbortSignal): Promise<void> {
    const closure = (this.closure ??= new Refusal(
      503,
      'shutting_down',
      'The server is shutting down',
    ));
    const stop = () => {
      for (const { controller, events } of this.#exchanges.keys()) {
        controller.abort(closure);
        // By then a client that is reading has had the error.
        setTimeout(() => events?.drop(), 1000).unref();
      }
    };
    if (signal?.aborted) stop();
    signal?.addEventListener('abort', stop);
    await Promise.all(this.#exchanges.values());
    signal?.removeEventListener('abort', stop);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.drain(AbortSignal.abort());
    await this.#grammars[Symbol.asyncDispose]();
  }

  /** What to tell a client of any error. One that is not the client's doing is reported too. */
  refuse(error: unknown, model?: string): Refusal {
    const refusal = refusalFor(error);
    if (refusal) return refusal;
    if (!(error instanceof DriverError && error.fatal)) {
      this.onError(error, model);
      const cause = (error as { code?: string })?.code ?? 'an internal error';
      return new Refusal(500, 'server_error', `The request failed: ${cause}`);
    }
    this.closure = new Refusal(
      503,
      'device_fault',
      'The GPU has failed, and the server must be restarted',
    );
    this.#onFault(error);
    void this.drain(AbortSignal.abort());
    return this.closure;
  }

  /** It never rejects. */
  async #run(exchange: Exchange, request: Request, read: TaskReader): Promise<void> {
    const { controller } = exchange;
    const { signal } = controller;
    const leave = () => {
      controller.abort(new Refusal(499, 'cancelled', 'The client has gone'));
      exchange.events?.drop();
    };
    request.signal.addEventListener('abort', leave);
    if (request.signal.aborted) leave();
    let status = 200;
    let task: Task | undefined;
    try {
      task = read(await readBody(request, this.limits.bodyBytes, signal), this.limits);
      await this.#perform(task, exchange, leave);
    } catch (error) {
      const cause = error instanceof AbortError ? signal.reason : error;
      const refusal = this.refuse(cause, task?.body.model);
      status = refusal.status;
      if (exchange.events) exchange.events.send(refusal.body);
      else exchange.respond(refusal.response());
    }
    this.metrics.responses.labels(`${status}`).inc();
    exchange.events?.end();
    await exchange.events?.closed;
    request.signal.removeEventListener('abort', leave);
  }

  async #perform(task: Task, exchange: Exchange, leave: () => void): Promise<void> {
    const { signal } = exchange.controller;
    const name = task.body.model;
    using loan = await this.models.borrow(name, signal);
    const model = loan.value;
    if (task.characters > model.contextLength * MAX_CHARACTERS_A_TOKEN) {
      const message = `The prompt has ${task.characters} characters, and the context holds ${model.contextLength} tokens`;
      throw new Refusal(400, 'context_length_exceeded', message);
    }
    using grammar = await this.#grammarFor(task, model, signal);
    const matchers: Matcher[] = [];
    try {
      const choices = await task.start(model, signal, () => {
        if (grammar) matchers.push(grammar.value.matcher());
        return { signal, mask: matchers.at(-1)?.mask };
      });
      if (task.body.stream) exchange.respond((exchange.events = new EventStream(leave)).response);
      await this.#write(task, choices, exchange);
    } catch (error) {
      // Its file has changed or gone since it was opened, so the next request opens it anew.
      if (error instanceof ModelFileError) loan.discard();
      throw error;
    } finally {
      for (const matcher of matchers) matcher[Symbol.dispose]();
      if (grammar?.value.failed) grammar.discard();
      this.metrics.count(name, model);
    }
  }

  async #grammarFor(
    { schema, body }: Task,
    model: LanguageModel,
    signal: AbortSignal,
  ): Promise<Loan<Grammar> | undefined> {
    if (schema === undefined) return undefined;
    const key = JSON.stringify([body.model, model.vocabulary, schema]);
    const open = (signal: AbortSignal) => Grammar.compile(model, schema, signal);
    return this.#grammars.borrow({ key, open }, signal);
  }

  async #write({ body, kind }: Task, choices: Choice[], exchange: Exchange): Promise<void> {
    const { events, controller, began } = exchange;
    const { model, n } = body;
    const created = Math.floor(Date.now() / 1000);
    const head = {
      id: `${kind.id}-${randomUUID()}`,
      object: events ? kind.streamed : kind.whole,
      created,
      model,
    };
    const prompts = choices.filter((_, i) => i % n === 0);
    const prompted = prompts.reduce((sum, { promptTokens }) => sum + promptTokens.length, 0);
    this.metrics.promptTokens.labels(model).inc(prompted);
    const counter = this.metrics.generatedTokens.labels(model);
    let generated = 0;
    let failure: { error: unknown } | undefined;

    const follow = async (choice: Choice, index: number) => {
      try {
        for await (const chunk of choice.chunks) {
          if (generated++ === 0)
            this.metrics.firstToken.labels(model).observe((performance.now() - began) / 1000);
          counter.inc();
          for (const part of choice.push(chunk))
            events?.send({ ...head, choices: [{ index, ...part }] });
        }
      } catch (error) {
        failure ??= { error };
        controller.abort(error);
      }
    };
    await Promise.all(choices.map(follow));
    if (failure) throw failure.error;

    const usage = {
      prompt_tokens: prompted,
      completion_tokens: generated,
      total_tokens: prompted + generated,
    };
    if (!events) {
      const whole = choices.map((choice, index) => ({ index, ...choice.whole() }));
      exchange.respond(Response.json({ ...head, choices: whole, usage }));
    } else if (body.stream_options?.include_usage) events.send({ ...head, choices: [], usage });
  }
}
