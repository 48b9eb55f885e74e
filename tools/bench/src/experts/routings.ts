import { open } from 'node:fs/promises';
import { f16 } from '@warpline/cuda-core';
import { openModel, type Tensor } from '@warpline/model-cache';

// A deep random model's state hardly depends on its token, so it uses the same few experts again and again.
// These change a copy of one, to route as the benchmark wants.

const Q4_K_BYTES = 144;

/** With 8 of 128 experts used, a quarter whose scores are this much wider takes 80% of the uses. */
const SKEW = 2.53;

async function rewrite(
  file: string,
  names: string,
  change: (bytes: Buffer, tensor: Tensor) => void,
) {
  await using model = await openModel(file);
  const tensors = model.select(names);
  const contents = await Promise.all(tensors.map((tensor) => model.read(tensor)));
  await using handle = await open(file, 'r+');
  for (const [i, tensor] of tensors.entries()) {
    const bytes = Buffer.from(contents[i].buffer);
    change(bytes, tensor);
    await handle.write(bytes, 0, bytes.length, tensor.fileOffset);
  }
}

/** Makes each token's embedding outweigh what the layers add, so that each token has experts of its own. */
export function routeEvenly(file: string): Promise<void> {
  return rewrite(file, 'token_embd.weight', (bytes, { dtype }) => {
    if (dtype !== 'Q4_K') throw new Error(`The embedding is ${dtype}, and should be Q4_K`);
    for (let block = 0; block < bytes.length; block += Q4_K_BYTES) {
      for (const at of [block, block + 2])
        bytes.writeUInt16LE(f16.encode(f16.decode(bytes.readUInt16LE(at)) * 8192), at);
    }
  });
}

/** Favours every fourth expert of a model that routes evenly. */
export function skew(file: string): Promise<void> {
  return rewrite(file, 'blk.*.ffn_gate_inp.weight', (bytes, { shape: [, width] }) => {
    const weights = new Float32Array(bytes.buffer);
    for (let i = 0; i < weights.length; i++)
      if (Math.floor(i / width) % 4 === 3) weights[i] *= SKEW;
  });
}
