import { randomBytes, randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

const TENSOR_BYTES = 32;
const SHARDS = 10;
const GGUF = { i8: 24, i32: 5, f32: 6, string: 8, array: 9 };

function u64(value: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(value));
  return bytes;
}

const u32 = (value: number) => u64(value).subarray(0, 4);
const text = (value: string) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);

/** Names as in a mixture of experts, which is where so many tensors come from. */
function tensorNames(count: number): string[] {
  return Array.from({ length: count }, (_, i) => `model.layers.${i % 61}.mlp.experts.${i}.weight`);
}

/** Writes a GGUF file with a tokenizer of random tokens, scores, types and merges. */
export function writeGguf(folder: string, tensors: number, tokens: number): string {
  const word = () => randomBytes(randomInt(1, 7)).toString('hex');
  const array = (key: string, type: number, element: () => Buffer) =>
    Buffer.concat([
      text(`tokenizer.ggml.${key}`),
      u32(GGUF.array),
      u32(type),
      u64(tokens),
      ...Array.from({ length: tokens }, element),
    ]);
  const keys = [
    array('tokens', GGUF.string, () => text(word())),
    array('scores', GGUF.f32, () => Buffer.from(Float32Array.of(Math.random()).buffer)),
    array('token_type', GGUF.i32, () => u32(1)),
    array('merges', GGUF.string, () => text(`${word()} ${word()}`)),
  ];
  const records = tensorNames(tensors).map((name, i) =>
    Buffer.concat([text(name), u32(1), u64(TENSOR_BYTES), u32(GGUF.i8), u64(i * TENSOR_BYTES)]),
  );
  const header = Buffer.concat([
    Buffer.from('GGUF'),
    u32(3),
    u64(tensors),
    u64(keys.length),
    ...keys,
    ...records,
  ]);
  const padding = Buffer.alloc(-header.length & 31);
  const path = join(folder, `${tensors}-${tokens}.gguf`);
  writeFileSync(path, Buffer.concat([header, padding, randomBytes(tensors * TENSOR_BYTES)]));
  return path;
}

function writeShard(path: string, names: string[]): string {
  const members = names.map((name, i) => {
    const span = [i * TENSOR_BYTES, (i + 1) * TENSOR_BYTES];
    return `"${name}":${JSON.stringify({ dtype: 'U8', shape: [TENSOR_BYTES], data_offsets: span })}`;
  });
  writeFileSync(
    path,
    Buffer.concat([text(`{${members.join()}}`), randomBytes(names.length * TENSOR_BYTES)]),
  );
  return path;
}

export function writeSafetensors(folder: string, tensors: number): string {
  return writeShard(join(folder, `${tensors}.safetensors`), tensorNames(tensors));
}

/** Writes shards and their index, and returns the index's path. */
export function writeSharded(folder: string, tensors: number): string {
  const names = tensorNames(tensors);
  const members = Array.from({ length: SHARDS }, (_, shard) => {
    const file = `${tensors}-${shard}.safetensors`;
    const held = names.filter((_, i) => i % SHARDS === shard);
    writeShard(join(folder, file), held);
    return held.map((name) => `"${name}":"${file}"`);
  });
  const path = join(folder, `${tensors}.safetensors.index.json`);
  writeFileSync(path, `{"weight_map":{${members.flat().join()}}}`);
  return path;
}
