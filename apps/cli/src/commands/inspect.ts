import type { MetadataEntry, Model } from '@warpline/model-cache';
import type { CommandDefinition } from '../command';
import { openWithProgress } from '../open-model';
import { counted, jsonText, size, table } from '../terminal';

/** Longer arrays, such as a tokenizer's, are described but never decoded. */
const MAX_SHOWN_ELEMENTS = 128;

function describeKey(entry: MetadataEntry) {
  const { key, type, elementType, length } = entry;
  const value = (length ?? 0) > MAX_SHOWN_ELEMENTS ? undefined : entry.value;
  return { key, type, elementType, length, value };
}

function reportOn(model: Model) {
  return {
    format: model.format,
    byteOrder: model.byteOrder,
    bytes: model.bytes,
    files: model.files.map(({ path, offset, bytes }) => ({ path, offset, bytes })),
    metadata: [...model.metadata].map(describeKey),
    tensors: model.tensors.map(({ name, dtype, shape, offset, bytes, file, fileOffset }) => {
      return { name, dtype, shape, offset, bytes, file, fileOffset };
    }),
  };
}

function asText(report: ReturnType<typeof reportOn>): string {
  const { format, byteOrder, bytes, files, metadata, tensors } = report;
  const keys = metadata.map(({ key, type, elementType, length, value }) => [
    key,
    elementType ? `${elementType}[${length}]` : type,
    value === undefined ? '…' : jsonText(value),
  ]);
  const rows = tensors.map((tensor) => [
    tensor.name,
    tensor.dtype,
    `[${tensor.shape.join(', ')}]`,
    size(tensor.bytes),
    String(tensor.offset),
  ]);
  const contents = `${counted(tensors.length, 'tensor')}, ${size(bytes)} in ${counted(files.length, 'file')}`;
  return [
    `${format}, ${byteOrder}-endian: ${contents}`,
    keys.length > 0 && table([['KEY', 'TYPE', 'VALUE'], ...keys]),
    rows.length > 0 && table([['TENSOR', 'DTYPE', 'SHAPE', 'SIZE', 'OFFSET'], ...rows], 'lllrr'),
  ]
    .filter(Boolean)
    .join('\n\n');
}

/** `warpline inspect` */
export const inspectCommand: CommandDefinition<object> = {
  name: 'inspect',
  summary: "List a model's metadata and tensors. Needs no driver",
  configure(command) {
    command.argument(
      '<model>',
      'a GGUF or safetensors file, a shard, an index, a folder or hf:OWNER/REPO',
    );
  },
  async run({ operand }) {
    await using model = await openWithProgress(operand);
    const report = reportOn(model);
    return { report, text: () => asText(report) };
  },
};
