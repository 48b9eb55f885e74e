import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Tokenizer } from '@huggingface/tokenizers';
import type { Captured, NDArray } from '@warpline/array';
import type { Encoder } from './encoder';

/** What sentence-transformers reads of a text with this model, counting the two marks at its ends. */
export const MAX_TOKENS = 256;
const BATCH = 256;

export async function loadTokenizer(folder: string): Promise<Tokenizer> {
  const read = async (name: string) =>
    JSON.parse(await readFile(join(folder, name), 'utf8')) as object;
  return new Tokenizer(await read('tokenizer.json'), await read('tokenizer_config.json'));
}

/** Turns texts into vectors of length 1, whose dot product says how alike they are. */
export class Embedder {
  readonly #graphs = new Map<number, Captured<[NDArray], NDArray>>();

  constructor(
    readonly encoder: Encoder,
    readonly tokenizer: Tokenizer,
  ) {}

  /** One row for each text. Texts of like length share a batch, so that little is padding. */
  async embed(texts: readonly string[]): Promise<NDArray> {
    const { np } = this.encoder;
    const rows = texts.map((text) => this.#tokenize(text));
    const order = [...rows.keys()].sort((a, b) => rows[b].length - rows[a].length);
    return np.scope(async () => {
      const batches: NDArray[] = [];
      for (let start = 0; start < rows.length; start += BATCH) {
        const batch = order.slice(start, start + BATCH).map((i) => rows[i]);
        using tokens = await this.#upload(batch, batch[0].length);
        batches.push(this.encoder.encode(tokens).evaluate());
      }
      const vectors = np.concat(batches);
      return vectors.scatter(order, vectors).evaluate();
    });
  }

  /** The vector of one text. Its hundred small kernels are a graph, with one for each length. */
  async embedOne(text: string): Promise<NDArray> {
    const { np } = this.encoder;
    const row = this.#tokenize(text);
    const length = 2 ** Math.ceil(Math.log2(row.length));
    using tokens = await this.#upload([row], length);
    const graph =
      this.#graphs.get(length) ?? np.capture((x) => this.encoder.encode(x).slice(0), tokens);
    this.#graphs.set(length, graph);
    return graph(tokens);
  }

  [Symbol.dispose](): void {
    for (const graph of this.#graphs.values()) graph.dispose();
  }

  #tokenize(text: string): number[] {
    const { ids } = this.tokenizer.encode(text);
    return ids.toSpliced(MAX_TOKENS - 1, Math.max(0, ids.length - MAX_TOKENS));
  }

  #upload(rows: number[][], length: number): Promise<NDArray> {
    const tokens = new Int32Array(rows.length * length).fill(-1);
    rows.forEach((row, i) => tokens.set(row, i * length));
    return this.encoder.np.from(tokens, [rows.length, length]);
  }
}
