import { f16 } from '@warpline/cuda-core';
import type { Model } from '@warpline/model-cache';

const times = <T>(length: number, make: (i: number) => T) =>
  Array.from({ length }, (_, i) => make(i));
const dot = (a: number[], b: number[]) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const add = (a: number[], b: number[]) => a.map((value, i) => value + b[i]);
const chunks = (values: number[], size: number) =>
  times(values.length / size, (i) => values.slice(i * size, (i + 1) * size));

/** A tensor's values, row by row. */
export async function dequantise(model: Model, name: string): Promise<number[][]> {
  const { dtype, shape } = model.tensor(name);
  const data = Buffer.from(await model.read(name));
  const half = (at: number) => f16.decode(data.readUInt16LE(at));
  const valueAt = {
    F32: (i) => data.readFloatLE(4 * i),
    F16: (i) => half(2 * i),
    Q8_0: (i) => half(34 * (i >> 5)) * data.readInt8(34 * (i >> 5) + 2 + (i & 31)),
    Q4_0: (i) => {
      const pair = data[18 * (i >> 5) + 2 + (i & 15)];
      return half(18 * (i >> 5)) * ((i & 16 ? pair >> 4 : pair & 15) - 8);
    },
  }[dtype];
  return chunks(
    times(
      shape.reduce((a, b) => a * b),
      valueAt,
    ),
    shape.at(-1),
  );
}

/** The logits after each token, in double precision on the CPU. It shares no code with the program. */
export async function referenceLogits(model: Model, tokens: number[]): Promise<number[][]> {
  const setting = (key: string, usual?: number) => model.metadata.number(`llama.${key}`, usual);
  const heads = setting('attention.head_count');
  const headSize = setting('embedding_length') / heads;
  const sharing = heads / setting('attention.head_count_kv');
  const ropeSize = setting('rope.dimension_count');

  const multiply = async (stem: string, vectors: number[][]) => {
    const rows = await dequantise(model, `${stem}.weight`);
    return vectors.map((x) => rows.map((row) => dot(row, x)));
  };
  const normalise = async (stem: string, vectors: number[][]) => {
    const [gains] = await dequantise(model, `${stem}.weight`);
    return vectors.map((x) => {
      const size = Math.sqrt(dot(x, x) / x.length + setting('attention.layer_norm_rms_epsilon'));
      return x.map((value, i) => (value / size) * gains[i]);
    });
  };
  const rotate = (x: number[], position: number) =>
    chunks(x, headSize).map((head) =>
      chunks(head, 2).flatMap(([a, b], pair) => {
        if (2 * pair >= ropeSize) return [a, b];
        const angle = position / setting('rope.freq_base', 1e4) ** ((2 * pair) / ropeSize);
        return [
          a * Math.cos(angle) - b * Math.sin(angle),
          a * Math.sin(angle) + b * Math.cos(angle),
        ];
      }),
    );

  const table = await dequantise(model, 'token_embd.weight');
  let states = tokens.map((token) => table[token]);
  for (const blk of times(setting('block_count'), (i) => `blk.${i}`)) {
    let inputs = await normalise(`${blk}.attn_norm`, states);
    const queries = (await multiply(`${blk}.attn_q`, inputs)).map(rotate);
    const keys = (await multiply(`${blk}.attn_k`, inputs)).map(rotate);
    const values = (await multiply(`${blk}.attn_v`, inputs)).map((x) => chunks(x, headSize));
    const mixed = queries.map((perHead, position) =>
      perHead.flatMap((query, head) => {
        const shared = Math.floor(head / sharing);
        const weights = times(position + 1, (past) =>
          Math.exp(dot(query, keys[past][shared]) / Math.sqrt(headSize)),
        );
        const total = weights.reduce((a, b) => a + b);
        return times(
          headSize,
          (i) =>
            dot(
              weights,
              values.map((value) => value[shared][i]),
            ) / total,
        );
      }),
    );
    states = (await multiply(`${blk}.attn_output`, mixed)).map((x, t) => add(x, states[t]));

    inputs = await normalise(`${blk}.ffn_norm`, states);
    const ups = await multiply(`${blk}.ffn_up`, inputs);
    const hidden = (await multiply(`${blk}.ffn_gate`, inputs)).map((gates, t) =>
      gates.map((gate, i) => (gate / (1 + Math.exp(-gate))) * ups[t][i]),
    );
    states = (await multiply(`${blk}.ffn_down`, hidden)).map((x, t) => add(x, states[t]));
  }
  const output = model.has('output.weight') ? 'output' : 'token_embd';
  return multiply(output, await normalise('output_norm', states));
}
