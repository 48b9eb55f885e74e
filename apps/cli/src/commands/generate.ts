import { Option } from 'commander';
import { backendTitle } from '../backend';
import type { CommandDefinition } from '../command';
import { integer } from '../flag-values';
import { readTextInput } from '../input-file';
import { watchForInterruption } from '../interruption';
import {
  addTextFlags,
  generateOptions,
  readGeneration,
  type TextOptions,
  withLlm,
} from '../language-model';
import { assertWritable, writeOutputs } from '../output-file';
import { counted } from '../terminal';

interface GenerateOptions extends TextOptions {
  readonly prompt?: string;
  readonly file?: string;
  readonly logits?: string;
}

/** `warpline generate` */
export const generateCommand: CommandDefinition<GenerateOptions> = {
  name: 'generate',
  summary: 'Continue a text with a language model',
  configure(command) {
    command
      .addOption(new Option('--prompt <text>', 'the text to continue').conflicts('file'))
      .option('--file <path>', 'a UTF-8 file that holds that text, or - for stdin')
      .option('--tokens <n>', 'the most tokens to add', integer(), 256)
      .option('--logits <file>', 'write the float32 logits that follow the prompt');
    addTextFlags(command);
  },

  async run(options) {
    using interruption = watchForInterruption();
    const { signal } = interruption;
    const { file, logits: path, json = false } = options;
    const prompt = file === undefined ? (options.prompt ?? '') : await readTextInput(file);
    if (path !== undefined) await assertWritable(path);

    return await withLlm(options, signal, async (llm, cuda) => {
      const generation = llm.generate(prompt, generateOptions(options, signal));
      if (path !== undefined) {
        const { buffer } = await llm.logits(generation.promptTokens, { signal });
        await writeOutputs([{ path, content: new Uint8Array(buffer) }]);
      }
      const result = await readGeneration(generation, json, prompt);
      if (!json) {
        const speed = `${result.tokensPerSecond.toFixed(1)} tokens/s`;
        console.error(
          `${counted(result.tokens.length, 'token')} at ${speed} on ${backendTitle(cuda)}`,
        );
      }
      return {
        report: { backend: cuda.backend, ...result },
        text: () => result.text,
        streamed: true,
      };
    });
  },
};
