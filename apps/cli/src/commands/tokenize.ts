import { Option } from 'commander';
import type { CommandDefinition } from '../command';
import { UsageError } from '../failure';
import { readTextInput } from '../input-file';

interface TokenizeOptions {
  readonly file?: string;
  readonly prompt?: string;
}

/** `warpline tokenize` */
export const tokenizeCommand: CommandDefinition<TokenizeOptions> = {
  name: 'tokenize',
  summary: "List the tokens of a text. Needs no driver and none of the model's weights",
  configure(command) {
    command
      .argument('<model>', 'a GGUF file, a folder with tokenizer.json, or hf:OWNER/REPO[:QUANT]')
      .addOption(new Option('--prompt <text>', 'the text').conflicts('file'))
      .option('--file <path>', 'a UTF-8 file that holds the text, or - for stdin');
  },

  async run({ operand, file, prompt }) {
    const text = file === undefined ? prompt : await readTextInput(file);
    if (text === undefined) throw new UsageError('Give the text with --prompt or --file.');
    const { loadTokenizer } = await import('@warpline/llm');
    const tokens = (await loadTokenizer(operand)).encode(text);
    return { report: { tokens }, text: () => tokens.join(' ') };
  },
};
