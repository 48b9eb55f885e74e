import { createCipheriv, createHash } from 'node:crypto';

/** Bytes that are the same for a seed, and tell any two ranges apart. */
export function seededBytes(length: number, seed: unknown = 0): Buffer {
  const key = createHash('sha256').update(String(seed)).digest();
  return createCipheriv('aes-256-ctr', key, Buffer.alloc(16)).update(Buffer.alloc(length));
}

export function sha256(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest('hex');
}

export function u64(value: number | bigint): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(value));
  return bytes;
}

export function u32(value: number): Buffer {
  return u64(value).subarray(0, 4);
}

/** A safetensors file with any header at all. */
export function safetensorsOf(header: string | object, data: Uint8Array = Buffer.alloc(0)): Buffer {
  const text = Buffer.from(typeof header === 'string' ? header : JSON.stringify(header));
  return Buffer.concat([u64(text.length), text, data]);
}

/** A safetensors file whose tensors hold `seededBytes(bytes, name)`. A size alone means U8. */
export function safetensors(
  tensors: [name: string, bytes: number, dtype?: string, shape?: number[]][],
): Buffer {
  let end = 0;
  const members = tensors.map(([name, bytes, dtype = 'U8', shape = [bytes]]) => {
    const record = { dtype, shape, data_offsets: [end, (end += bytes)] };
    return `${JSON.stringify(name)}:${JSON.stringify(record)}`;
  });
  const data = Buffer.concat(tensors.map(([name, bytes]) => seededBytes(bytes, name)));
  return safetensorsOf(`{${members.join(',')}}`, data);
}

export interface GgufValue {
  type: number;
  bytes: Buffer;
}

export const ggufValue = {
  u32: (value: number): GgufValue => ({ type: 4, bytes: u32(value) }),
  string: (text: string): GgufValue => ({
    type: 8,
    bytes: Buffer.concat([u64(Buffer.byteLength(text)), Buffer.from(text)]),
  }),
  array: (items: GgufValue[], type = items[0].type): GgufValue => ({
    type: 9,
    bytes: Buffer.concat([u32(type), u64(items.length), ...items.map(({ bytes }) => bytes)]),
  }),
};

export interface GgufTensor {
  name: string;
  bytes: number;
  /** I8 by default. */
  type?: number;
  /** Outermost first. */
  shape?: (number | bigint)[];
  offset?: number;
}

/** A GGUF file whose tensors hold `seededBytes(bytes, name)`. */
export function gguf(
  tensors: GgufTensor[],
  keys: [string, GgufValue][] = [],
  { alignment = 32, version = 3 } = {},
): Buffer {
  const aligned = (bytes: Buffer) =>
    Buffer.concat([bytes], Math.ceil(bytes.length / alignment) * alignment);
  if (alignment !== 32) keys = [...keys, ['general.alignment', ggufValue.u32(alignment)]];
  const parts = [Buffer.from('GGUF'), u32(version), u64(tensors.length), u64(keys.length)];
  for (const [key, { type, bytes }] of keys)
    parts.push(ggufValue.string(key).bytes, u32(type), bytes);
  let end = 0;
  const data = tensors.map(({ name, bytes, type = 24, shape = [bytes], offset = end }) => {
    const dimensions = shape.toReversed().map(u64);
    parts.push(
      ggufValue.string(name).bytes,
      u32(shape.length),
      ...dimensions,
      u32(type),
      u64(offset),
    );
    const content = aligned(seededBytes(bytes, name));
    end += content.length;
    return content;
  });
  const header = Buffer.concat(parts);
  return tensors.length === 0 ? header : Buffer.concat([aligned(header), ...data]);
}

/** The files of a split GGUF model with one 100-byte tensor, `t0`, `t1`..., in each. */
export function splitGguf(count: number, stem = 'model'): Record<string, Buffer> {
  const five = (number: number) => String(number).padStart(5, '0');
  const parts = Array.from({ length: count }, (_, index) => [
    `${stem}-${five(index + 1)}-of-${five(count)}.gguf`,
    gguf(
      [{ name: `t${index}`, bytes: 100 }],
      [
        ['split.no', ggufValue.u32(index)],
        ['split.count', ggufValue.u32(count)],
        ['split.tensors.count', ggufValue.u32(count)],
      ],
    ),
  ]);
  return Object.fromEntries(parts);
}
