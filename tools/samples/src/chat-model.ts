const TEMPLATE = '{{ messages[-1].content }}';
const CONTEXT = 24;
const [KEY_COUNT, FIRST_KEY, STRING, ALIGNMENT] = [16, 24, 8, 32];

function ggufString(text: string): Buffer {
  const length = Buffer.alloc(8);
  length.writeUInt32LE(text.length);
  return Buffer.concat([length, Buffer.from(text)]);
}

/** A llama GGUF file with a chat template added, and a context so short that any answer soon ends. */
export function asChatModel(file: Buffer): Buffer {
  const key = Buffer.concat([ggufString('tokenizer.chat_template'), Buffer.of(STRING, 0, 0, 0)]);
  // An empty comment pads the template, so that the tensors stay aligned.
  const spare = -(key.length + ggufString(`${TEMPLATE}{##}`).length) & (ALIGNMENT - 1);
  const value = ggufString(`${TEMPLATE}{#${' '.repeat(spare)}#}`);
  const model = Buffer.concat([file.subarray(0, FIRST_KEY), key, value, file.subarray(FIRST_KEY)]);
  model.writeUInt32LE(model.readUInt32LE(KEY_COUNT) + 1, KEY_COUNT);
  const context = ggufString('llama.context_length');
  model.writeUInt32LE(CONTEXT, model.indexOf(context) + context.length + 4);
  return model;
}
