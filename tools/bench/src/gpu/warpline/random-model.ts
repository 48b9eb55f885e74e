import assert from 'node:assert/strict';
import { open } from 'node:fs/promises';
import { type DeviceSlice, ptr, u64, u8 } from '@warpline/cuda-core';
import type { Bench, Sample } from './bench';

const [HIDDEN, INNER, VOCABULARY, LAYERS] = [4096, 11_008, 32_000, 16];
const WRITE_BYTES = 2 ** 28;
const BLOCK = 256;

const shapeFor = (bytes: number) => ({
  grid: Math.min(1024, Math.ceil(bytes / 2 ** 14)),
  block: BLOCK,
});

/** Half of a Llama 2 7B: 7.0 GB of bfloat16. */
function tensorShapes(): [name: string, shape: number[]][] {
  const layer = (index: number): [string, number[]][] =>
    Object.entries({
      input_layernorm: [HIDDEN],
      ...Object.fromEntries([...'qkvo'].map((p) => [`self_attn.${p}_proj`, [HIDDEN, HIDDEN]])),
      post_attention_layernorm: [HIDDEN],
      'mlp.gate_proj': [INNER, HIDDEN],
      'mlp.up_proj': [INNER, HIDDEN],
      'mlp.down_proj': [HIDDEN, INNER],
    }).map(([name, shape]) => [`model.layers.${index}.${name}.weight`, shape]);
  return [
    ['model.embed_tokens.weight', [VOCABULARY, HIDDEN]],
    ...Array.from({ length: LAYERS }, (_, index) => layer(index)).flat(),
    ['lm_head.weight', [VOCABULARY, HIDDEN]],
  ];
}

/** Queues filling `memory` with the model's random bytes from `fileOffset` on. */
export function generate({ module, seed }: Bench, memory: DeviceSlice, fileOffset: number): void {
  const kernel = module.kernel('generate', [ptr(), u64, u64, u64]);
  kernel.launch(shapeFor(memory.bytes), memory, fileOffset / 8, memory.bytes / 8, seed);
}

/** Writes a safetensors file of random bytes, and waits until it is on the disk. */
export async function writeModel(bench: Bench): Promise<Sample> {
  let end = 0;
  const entries = tensorShapes().map(([name, shape]) => {
    const data_offsets = [end, (end += shape.reduce((a, b) => a * b, 2))];
    return [name, { dtype: 'BF16', shape, data_offsets }] as const;
  });
  const json = JSON.stringify(Object.fromEntries(entries));
  const header = Buffer.from(`--------${json.padEnd(Math.ceil(json.length / 8) * 8)}`);
  header.writeBigUInt64LE(BigInt(header.length - 8));

  await using file = await open(bench.modelPath, 'w');
  await using staging = bench.ctx.allocPinned(u8, WRITE_BYTES);
  await file.writeFile(header);
  for (let done = 0; done < end; done += WRITE_BYTES) {
    const part = staging.slice(0, Math.min(WRITE_BYTES, end - done));
    generate(bench, part, header.length + done);
    await bench.ctx.synchronize();
    await file.writeFile(part.view);
  }
  await file.sync();
  return {};
}

/** Checks every byte of what was loaded, on the device, and spoils it for the next round. */
export function checker({ ctx, module, seed }: Bench) {
  const kernel = module.kernel('consume', [ptr(), u64, u64, u64, ptr(u64)]);
  const right = ctx.zeros(u64, 1);
  return {
    consume(memory: DeviceSlice, fileOffset: number): void {
      kernel.launch(shapeFor(memory.bytes), memory, fileOffset / 8, memory.bytes / 8, seed, right);
    },
    async confirm(bytes: number): Promise<void> {
      using counter = right;
      assert.equal(Number((await counter.download())[0]) * 8, bytes, 'bytes that match the file');
    },
  };
}
