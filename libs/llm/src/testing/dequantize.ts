import { type Context, f32, type Owned } from '@warpline/cuda-core';
import { formatOf } from '../engine/formats';
import { kernelsOf } from '../engine/kernels';

/** What the kernels make of a tensor's bytes: it embeds them, as one row. */
export async function dequantize(
  context: Context,
  type: string,
  bytes: Uint8Array,
  elements: number,
) {
  const modules: Owned[] = [];
  try {
    using weights = await context.upload(bytes);
    using token = await context.upload(new Int32Array(4));
    using values = context.alloc(f32, elements);
    const table = { weights, format: formatOf(type).id, rows: 1, columns: elements };
    const { embed } = kernelsOf(context, (one) => (modules.push(one), one)).steps();
    embed.launch({ grid: 1, block: 256 }, table, token, null, 1, values);
    return await values.download();
  } finally {
    for (const module of modules) module.dispose();
  }
}
