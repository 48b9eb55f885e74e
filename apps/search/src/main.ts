import { createInterface } from 'node:readline';
import { arrays } from '@warpline/array';
import { openCuda } from '@warpline/cuda-core';
import { downloadModel } from '@warpline/model-cache';
import { InvalidArgumentError, Option, program } from 'commander';
import { Embedder, loadTokenizer, MAX_TOKENS } from './embedder';
import { Encoder } from './encoder';
import { readPassages } from './passages';

interface Flags {
  model: string;
  top: number;
  dtype: 'float16' | 'float32';
}

/** Text from a file must not be able to drive the terminal. */
const printable = (text: string) =>
  text.replace(/\s+/g, ' ').replace(/[\p{Cc}\p{Bidi_Control}]/gu, '\uFFFD');

async function search(folder: string, queries: string[], { model, top, dtype }: Flags) {
  using ctx = openCuda().device(0).primaryContext();
  const np = arrays(ctx);
  const path = model.startsWith('hf:') ? await downloadModel(model) : model;
  const tokenizer = await loadTokenizer(path);
  const fits = (text: string) =>
    text.length < 4096 && tokenizer.encode(text).ids.length <= MAX_TOKENS;
  const passages = await readPassages(folder, fits);

  using encoder = await Encoder.load(np, path, dtype);
  using embedder = new Embedder(encoder, tokenizer);
  using vectors = await embedder.embed(passages.map(({ text }) => text));

  for await (const query of queries.length > 0
    ? queries
    : createInterface({ input: process.stdin })) {
    const [scores, found] = await np.scope(async () => {
      const likeness = vectors.matmul(await embedder.embedOne(query));
      const { values, indices } = likeness.topk(Math.min(top, passages.length));
      return Promise.all([values.data(), indices.data()]);
    });
    console.log(printable(query));
    found.forEach((index, rank) => {
      const { file, line, text } = passages[Number(index)];
      console.log(
        `  ${printable(`${Number(scores[rank]).toFixed(3)} ${file}:${line} ${text.trim().slice(0, 100)}`)}`,
      );
    });
  }
}

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected a positive integer.');
}

// A reader that has seen enough, such as `head`, is not a failure.
process.stdout.on('error', ({ code }: NodeJS.ErrnoException) =>
  process.exit(code === 'EPIPE' ? 0 : 1),
);

program
  .name('search')
  .description('Finds the paragraphs of a folder that are closest in meaning to each query.')
  .argument('<folder>', 'where the .txt and .md files are')
  .argument('[queries...]', 'by default, the lines of standard input')
  .option(
    '--model <name>',
    'a folder, or hf:OWNER/REPO',
    'hf:sentence-transformers/all-MiniLM-L6-v2',
  )
  .option('--top <n>', 'how many paragraphs to show', count, 5)
  .addOption(
    new Option('--dtype <name>', 'of the products')
      .choices(['float16', 'float32'])
      .default('float16'),
  )
  .action(search)
  .parseAsync()
  .catch((error: Error) => program.error(`search: ${printable(error.message)}`));
