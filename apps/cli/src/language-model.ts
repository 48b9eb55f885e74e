import type { Cuda } from '@warpline/cuda-core';
import type { Finish, GenerateOptions, Generation, Llm, LlmProgress } from '@warpline/llm';
import type { Command } from 'commander';
import { addBackendFlags, type BackendOptions, openContexts } from './backend';
import { byteSize, decimal, deviceList, integer, repeated } from './flag-values';
import { readTextInput } from './input-file';
import { progressBar } from './progress';
import { printableLines } from './terminal';

/** The flags of every command that runs a language model. */
export interface ModelOptions extends BackendOptions {
  readonly devices?: number[] | 'all';
  readonly budget?: number;
}

/** The flags of the commands that write one text at a time. */
export interface TextOptions extends ModelOptions {
  readonly tokens?: number;
  readonly temperature?: number;
  readonly topK?: number;
  readonly topP?: number;
  readonly minP?: number;
  readonly repetitionPenalty?: number;
  readonly seed?: number;
  readonly stop?: string[];
  readonly chatTemplate?: string;
  readonly json?: boolean;
}

/** Adds `--devices`, `--budget` and the backend's flags. */
export function addModelFlags(command: Command, budget: string): Command {
  command
    .option('--devices <list>', 'such as 0,1 or all, to spread the layers (default: 0)', deviceList)
    .option('--budget <size>', `${budget}, such as 20GB`, byteSize);
  return addBackendFlags(command);
}

/** Adds the operand, and the flags of {@link TextOptions} that the commands have alike. */
export function addTextFlags(command: Command): Command {
  command
    .argument('<model>', 'a GGUF file, a Hugging Face folder, or hf:OWNER/REPO[:QUANT]')
    .option('--temperature <t>', "0 is greedy (default: the model's, or 0.7)", decimal(0, 100))
    .option('--top-k <n>', 'choose among so many of the likeliest tokens', integer())
    .option('--top-p <p>', 'choose among the tokens that have this much probability', decimal(0, 1))
    .option('--min-p <p>', 'leave out tokens below this share of the likeliest', decimal(0, 1))
    .option('--repetition-penalty <r>', 'above 1 discourages repeats', decimal(0.01, 100))
    .option('--seed <n>', 'makes the sampling repeatable', integer())
    .option('--stop <text>', 'end before this text; may be repeated', repeated(String));
  return addModelFlags(command, 'the most memory for weights on each device');
}

/** What the flags ask of a generation. */
export function generateOptions(flags: TextOptions, signal: AbortSignal): GenerateOptions {
  const { tokens, temperature, topK, topP, minP, repetitionPenalty, seed, stop } = flags;
  return {
    maxTokens: tokens,
    temperature,
    topK,
    topP,
    minP,
    repetitionPenalty,
    seed,
    stop,
    signal,
  };
}

/** Loads a model with a progress bar, and frees it when `use` has ended. */
export async function withLlm<T>(
  flags: TextOptions & { readonly operand: string },
  signal: AbortSignal,
  use: (llm: Llm, cuda: Cuda) => Promise<T>,
): Promise<T> {
  const { operand, budget } = flags;
  const chatTemplate = flags.chatTemplate && (await readTextInput(flags.chatTemplate));
  // The driver starts while the library is loaded and the model's header is read.
  const on = openContexts(flags);
  const noDevice = new AbortController();
  on.catch(() => noDevice.abort());
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- import() would start the ES module loader.
  const { loadLlm } = require('@warpline/llm') as typeof import('@warpline/llm');
  using bars = stageBars();
  const loading = loadLlm(operand, {
    ...{ on, budget, chatTemplate, onProgress: bars.update },
    signal: AbortSignal.any([signal, noDevice.signal]),
  });
  await Promise.allSettled([loading]);
  await using contexts = await on;
  await using llm = await loading;
  bars[Symbol.dispose]();
  return await use(llm, contexts.cuda);
}

/** One progress bar after another. */
export function stageBars(): Disposable & { update(progress: LlmProgress): void } {
  let shown: { stage: string; bar: ReturnType<typeof progressBar> } | undefined;
  const clear = () => {
    shown?.bar[Symbol.dispose]();
    shown = undefined;
  };
  return {
    update({ stage, bytesDone, bytesTotal }) {
      if (shown?.stage !== stage) clear();
      shown ??= {
        stage,
        bar: progressBar(stage === 'load' ? 'Loading' : 'Downloading', bytesTotal),
      };
      shown.bar.update(bytesDone);
    },
    [Symbol.dispose]: clear,
  };
}

/** Reads a generation. Unless `quiet`, it prints `lead` and then the text as it comes. */
export async function readGeneration(generation: Generation, quiet: boolean, lead = '') {
  const print = (text: string) => quiet || process.stdout.write(printableLines(text));
  const tokens: number[] = [];
  let [text, finish, firstAt] = ['', 'length' as Finish, 0];
  try {
    for await (const chunk of generation) {
      firstAt ||= performance.now();
      tokens.push(chunk.token);
      text += chunk.text;
      finish = chunk.finish ?? finish;
      print(tokens.length === 1 ? lead + chunk.text : chunk.text);
      // A reader that has seen enough, such as `head`, has closed the pipe.
      if (!quiet && !process.stdout.writable) break;
    }
  } finally {
    if (tokens.length > 0) print('\n');
  }
  if (tokens.length === 0) print(`${lead}\n`);
  const seconds = (performance.now() - firstAt) / 1000;
  const tokensPerSecond = tokens.length > 1 ? (tokens.length - 1) / seconds : 0;
  return { promptTokens: generation.promptTokens, tokens, text, finish, tokensPerSecond };
}
