import type { Handler } from '@warpline/server';
import { Option } from 'commander';
import { backendTitle, openContexts } from '../backend';
import type { CommandDefinition, Outcome } from '../command';
import { describeFailure, UsageError } from '../failure';
import { byteSize, integer, repeated } from '../flag-values';
import { readTextInput } from '../input-file';
import { watchForInterruption } from '../interruption';
import { addModelFlags, type ModelOptions } from '../language-model';
import { printable, printProblem } from '../terminal';
import { findModels } from './serve-models';

interface ServeOptions extends ModelOptions {
  readonly operands: readonly string[];
  readonly host: string;
  readonly port: number;
  readonly hostBudget?: number;
  readonly apiKey?: string;
  readonly allowOrigin?: string[];
  readonly chatTemplate?: string;
}

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

function printFailure(error: unknown, model?: string): void {
  printProblem(`${model ? `${model}: ` : ''}${describeFailure(error, false).text}`);
}

/** Serves until a signal has drained the handler, or a second has cut that short, or a device fails. */
async function untilEnded(handler: Handler, onReady: () => void): Promise<void> {
  const hurry = new AbortController();
  let onSignal: () => void;
  const listener = () => onSignal();
  const signalled = new Promise<void>((resolve) => (onSignal = resolve));
  let fault: unknown;
  for (const signal of SIGNALS) process.on(signal, listener);
  onReady();
  await Promise.race([signalled, handler.fault]);
  void handler.fault.then((error) => (fault = error));
  onSignal = () => hurry.abort();
  await handler.drain(hurry.signal);
  for (const signal of SIGNALS) process.off(signal, listener);
  if (fault) throw fault;
}

async function serve(
  options: ServeOptions,
  onListening: (outcome: Outcome) => void,
): Promise<void> {
  const { host, port, apiKey, budget, allowOrigin: allowedOrigins } = options;
  const { createHandler, isLoopback, listen } = await import('@warpline/server');
  if (apiKey === undefined && !isLoopback(host)) {
    throw new UsageError(`Other machines could reach --host ${host}, so it needs --api-key.`);
  }
  const chatTemplate = options.chatTemplate && (await readTextInput(options.chatTemplate));
  const models = await (async () => {
    using interruption = watchForInterruption();
    return await findModels(options.operands, interruption.signal);
  })();

  await using on = await openContexts(options);
  const { cuda } = on;
  const { hostBudget } = options;
  const settings = { models, on, budget, hostBudget, apiKey, allowedOrigins, chatTemplate };
  await using handler = await createHandler({ ...settings, onError: printFailure });
  await using listener = await listen(handler, { host, port });
  const [{ url }, names] = [listener, Object.keys(models)];
  await untilEnded(handler, () =>
    onListening({
      report: { backend: cuda.backend, url, models: names },
      text: () =>
        [`Serving on ${backendTitle(cuda)} at ${url}/v1`, ...names.map(printable)].join('\n  '),
    }),
  );
}

/** `warpline serve` */
export const serveCommand: CommandDefinition<ServeOptions> = {
  name: 'serve',
  summary: "Serve language models over OpenAI's protocol",
  configure(command) {
    command
      .argument('<models...>', 'models as for generate, or folders of them')
      .option('--host <address>', 'where to listen; other machines need --api-key', '127.0.0.1')
      .option('--port <n>', '0 picks one that is free', integer(0, 65535), 8080)
      .addOption(new Option('--api-key <key>', 'what clients must send').env('WARPLINE_API_KEY'))
      .option(
        '--allow-origin <origin>',
        'a web page that may call it; may be repeated',
        repeated(String),
      )
      .option(
        '--host-budget <size>',
        'pinned host memory from which evicted models return',
        byteSize,
      )
      .option('--chat-template <file>', "a Jinja template to use in place of the models'");
    addModelFlags(command, "the most of each device's memory for all the models");
  },

  /** The outcome is that it listens. It goes on from there, and reports a later failure itself. */
  run: (options) =>
    new Promise((resolve, reject) => {
      let onFailure = reject;
      const onListening = (outcome: Outcome) => {
        resolve(outcome);
        onFailure = (error) => {
          printFailure(error);
          process.exitCode = 1;
        };
      };
      serve(options, onListening).catch((error) => onFailure(error));
    }),
};
