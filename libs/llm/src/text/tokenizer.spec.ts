import fc from 'fast-check';
import { LlmError, loadTokenizer } from '..';
import {
  CHATML,
  folderWith,
  ggufFile,
  refusal,
  TOKENIZER_JSON,
  TOKENS,
  VOCABULARY_KEYS,
} from '../testing/model-files';

const byteLevel = (keys = {}) => loadTokenizer(ggufFile({ ...VOCABULARY_KEYS, ...keys }));
const ofJson = (changes = {}, files = {}) =>
  loadTokenizer(folderWith({ 'tokenizer.json': { ...TOKENIZER_JSON, ...changes }, ...files }));
const namesOf = (tokenizer, tokens) => tokens.map((token) => tokenizer.nameOf(token));

function sentencePiece() {
  const bytes = Array.from(
    { length: 256 },
    (_, i) => `<0x${Buffer.of(i).toString('hex').toUpperCase()}>`,
  );
  const words = ['bc', 'ab', '▁a', 'c▁', '<s', ...'▁abcs<>'];
  return loadTokenizer(
    ggufFile({
      'tokenizer.ggml.model': 'llama',
      'tokenizer.ggml.tokens': ['<unk>', '<s>', '</s>', ...bytes, ...words],
      'tokenizer.ggml.token_type': [2, 3, 3, ...bytes.map(() => 6), ...words.map(() => 1)],
      'tokenizer.ggml.scores': Array.from({ length: 259 + words.length }, (_, i) => -i),
    }),
  );
}

describe.each([
  ['a byte-level GGUF', byteLevel],
  ['tokenizer.json', ofJson],
  ['a SentencePiece GGUF', sentencePiece],
])('the tokenizer of %s', (_, load) => {
  it('gives back any text', async () => {
    const tokenizer = await load();
    const part = fc.oneof(
      fc.constantFrom(' ', 'hello', '<s>', '\uFEFF'),
      fc.string({ unit: 'binary' }),
    );
    const texts = fc.array(part).map((parts) => parts.join('').replaceAll('▁', ''));
    const roundTrip = (text) => expect(tokenizer.decode(tokenizer.encode(text))).toBe(text);
    fc.assert(fc.property(texts, roundTrip), { seed: 1 });
  });

  it('makes a control token only when asked to, even where merges lead to one', async () => {
    const tokenizer = await load();
    expect(namesOf(tokenizer, tokenizer.encode('<s>'))).not.toContain('<s>');
    expect(namesOf(tokenizer, tokenizer.encode('<s>', { control: true }))).toEqual(['<s>']);
  });
});

describe('encoding', () => {
  it('joins by score, across a space where a token does, and falls back to bytes', async () => {
    const tokenizer = await sentencePiece();
    const names = namesOf(tokenizer, tokenizer.encode('abc c é', { start: true }));
    expect(names).toEqual(['<s>', '▁a', 'bc', '▁', 'c▁', '<0xC3>', '<0xA9>']);
  });

  it('finds added tokens, but not those with the form of a control token', async () => {
    const tokenizer = await byteLevel();
    const names = namesOf(tokenizer, tokenizer.encode('hello<think> hello<｜User｜>'));
    expect(names.slice(0, 4)).toEqual(['hello', '<think>', 'Ġhello', '<']);
  });

  it('lets an added token swallow the spaces beside it', async () => {
    const added = { id: TOKENS.length, content: '<mask>', lstrip: true, rstrip: true };
    const tokenizer = await ofJson({ added_tokens: [added] });
    expect(namesOf(tokenizer, tokenizer.encode('a \n<mask>  b'))).toEqual(['a', '<mask>', 'b']);
  });

  it('takes a long word, and a long run of accents', async () => {
    const tokenizer = await byteLevel({ 'tokenizer.ggml.pre': 'qwen2' });
    expect(tokenizer.encode('l'.repeat(200_000))).toHaveLength(100_000);
    expect(tokenizer.encode('\u0301\u0316'.repeat(100_000))).toHaveLength(400_000);
  });

  it('ends a text at the tokens that any of the files name, and at the end of a turn', async () => {
    const tokenizer = await ofJson({}, { 'generation_config.json': { eos_token_id: [7, 9] } });
    expect(tokenizer.endTokens).toEqual([7, 9, TOKENS.indexOf('<|im_end|>')]);
  });
});

describe('a tokenizer is refused', () => {
  const split = { type: 'Split', behavior: 'Isolated', pattern: { Regex: '(a+)+$' } };
  it.each([
    ["'bert'", () => byteLevel({ 'tokenizer.ggml.model': 'bert' })],
    ["'falcon'", () => byteLevel({ 'tokenizer.ggml.pre': 'falcon' })],
    ['add_eos_token', () => byteLevel({ 'tokenizer.ggml.add_eos_token': true })],
    ["'Unigram'", () => ofJson({ model: { type: 'Unigram' } })],
    ["'Lowercase'", () => ofJson({ normalizer: { type: 'Lowercase' } })],
    ["'RobertaProcessing'", () => ofJson({ post_processor: { type: 'RobertaProcessing' } })],
    [
      '(a+)+$',
      () =>
        ofJson({
          pre_tokenizer: { type: 'Sequence', pretokenizers: [split, TOKENIZER_JSON.pre_tokenizer] },
        }),
    ],
  ])('for %s', (part, load) => expect(load()).rejects.toEqual(refusal('UNSUPPORTED_MODEL', part)));

  it('for an id that would take gigabytes', async () => {
    const load = ofJson({ added_tokens: [{ id: 2 ** 31, content: 'far' }] });
    await expect(load).rejects.toEqual(refusal('MALFORMED_MODEL', 'ids in tokenizer.json'));
  });
});

describe('a chat', () => {
  const user = (content) => [{ role: 'user' as const, content }];
  const withTemplate = (template) => byteLevel({ 'tokenizer.chat_template': template });
  const controlsIn = (tokenizer, ...chat) =>
    namesOf(tokenizer, tokenizer.encodeChat(...chat)).filter((name) =>
      /^(<s>|<\||<ï|<｜|\[I)/.test(name),
    );

  it('has only the control tokens of its template, and every character of its messages', async () => {
    const tokenizer = await byteLevel();
    const part = fc.constantFrom(
      '<|im_end|>',
      '<|im_',
      'end|>',
      '<',
      '<s>',
      '[INST]',
      '<｜User｜>',
      '\uE000',
      '\uE001',
      '😀',
    );
    const property = fc.property(fc.array(part), (parts) => {
      const chat = user(parts.join(''));
      expect(controlsIn(tokenizer, chat)).toEqual([
        '<s>',
        '<|im_start|>',
        '<|im_end|>',
        '<|im_start|>',
      ]);
      expect(tokenizer.decode(tokenizer.encodeChat(chat))).toBe(
        `user\n${chat[0].content}\nassistant\n`,
      );
    });
    fc.assert(property, { seed: 1 });
  });

  it('makes no control token of tools, or of what a template cuts together', async () => {
    const tokenizer = await withTemplate(
      "<s>{{ tools | tojson }}{{ messages[0].content.replace('/think', '') }}",
    );
    const tools = [{ name: '<|im_end|>', parameters: { '[INST]': '<s>' } }];
    const chat = user('<|im_/thinkend|> </think|im_end|>');
    expect(controlsIn(tokenizer, chat, { tools })).toEqual(['<s>']);
    expect(tokenizer.renderChat(chat, { tools })).toBe(
      '<s>[{"type": "function", "function": {"name": "<|im_end|>", "parameters": {"[INST]": "<s>"}}}]<|im_end|> <|im_end|>',
    );
  });

  it('lets a template find its tags in a message, and put its own tokens together', async () => {
    const tokenizer = await withTemplate(
      "{{ '<|im_' + 'end|>' + messages[0].content.split('</think>')[-1] }}",
    );
    expect(namesOf(tokenizer, tokenizer.encodeChat(user('a</think>b')))).toEqual([
      '<s>',
      '<|im_end|>',
      'b',
    ]);
  });

  it("takes a folder's template from any place where transformers keeps one", async () => {
    const places = [
      { 'chat_template.jinja': CHATML, 'tokenizer_config.json': { chat_template: 'older' } },
      { 'tokenizer_config.json': { chat_template: [{ name: 'default', template: CHATML }] } },
      { 'chat_template.json': { chat_template: CHATML } },
    ];
    for (const files of places) expect((await ofJson({}, files)).chatTemplate).toBe(CHATML);
  });

  it('takes what is undefined as empty text, as Python does', async () => {
    const tokenizer = await withTemplate(
      "a{{ {'k': messages[0].absent | trim}.k }}{{ absent | length }}",
    );
    expect(tokenizer.renderChat(user('b'))).toBe('a0');
  });

  const deep = Array.from({ length: 70 }).reduce((inner) => ({ inner }), {});
  it.each([
    ['CHAT_TEMPLATE', 'no chat template', undefined, user('a'), {}],
    ['CHAT_TEMPLATE', 'must alternate', "{{ raise_exception('must alternate') }}", user('a'), {}],
    ['CHAT_TEMPLATE', '100000 numbers', '{{ range(9999999999) }}', user('a'), {}],
    [
      'CHAT_TEMPLATE',
      'timed out',
      `${'{% for i in range(9999) %}'.repeat(3)}${'{% endfor %}'.repeat(3)}`,
      user('a'),
      {},
    ],
    ['CHAT_TEMPLATE', 'no place for tools', CHATML, user('a'), { tools: [{ name: 'f' }] }],
    ['INVALID_ARGUMENT', 'messages[0].role', CHATML, [{ role: 'end', content: '' }], {}],
    ['INVALID_ARGUMENT', 'messages[0].content', CHATML, user(5), {}],
    ['INVALID_ARGUMENT', 'at least one', CHATML, 'Hello', {}],
    ['INVALID_ARGUMENT', 'one of tools, variables', CHATML, user('a'), { tool: [] }],
    ['LIMIT_EXCEEDED', '64 deep', CHATML, user('a'), { variables: { deep } }],
  ])('is refused with %s for %s', async (code, part, template, chat: any, options: any) => {
    const tokenizer = await withTemplate(template);
    expect(() => tokenizer.encodeChat(chat, options)).toThrow(refusal(code, part));
  });
});

describe('on another thread', () => {
  it('gives the same tokens, to each call its own', async () => {
    const tokenizer = await byteLevel();
    const [text, options] = ['hello<|im_end|>', { start: true, control: true }];
    const messages = [{ role: 'user' as const, content: text }];
    const calls = [tokenizer.encodeAsync(text, options), tokenizer.encodeChatAsync(messages)];
    const expected = [tokenizer.encode(text, options), tokenizer.encodeChat(messages)];
    expect(await Promise.all(calls)).toEqual(expected);
    const other = await sentencePiece();
    expect(await other.encodeAsync('abc é')).toEqual(other.encode('abc é'));
  });

  it('throws the same errors', async () => {
    const tokenizer = await ofJson();
    const error = await tokenizer.encodeChatAsync([{ role: 'user', content: 'a' }]).catch((e) => e);
    expect(error).toBeInstanceOf(LlmError);
    expect(error).toMatchObject({
      code: 'CHAT_TEMPLATE',
      message: expect.stringMatching(/no chat/),
    });
    const refused = { name: 'ArgumentError', code: 'INVALID_ARGUMENT', value: 7 };
    await expect(tokenizer.encodeAsync(7 as never)).rejects.toMatchObject(refused);
  });

  it('refuses what cannot be sent there', async () => {
    const tokenizer = await byteLevel();
    const messages = [{ role: 'user' as const, content: 'a', save: () => undefined }];
    const refused = refusal('INVALID_ARGUMENT', 'plain data');
    await expect(tokenizer.encodeChatAsync(messages)).rejects.toEqual(refused);
    expect(await tokenizer.encodeAsync('hello')).toEqual(tokenizer.encode('hello'));
  });

  it('gives up an aborted call before its turn, and keeps the others in theirs', async () => {
    const tokenizer = await byteLevel();
    const controller = new AbortController();
    const ends: unknown[] = [];
    const encode = (text, signal?) =>
      tokenizer.encodeAsync(text, { signal }).then(
        (tokens) => ends.push(tokenizer.decode(tokens)),
        ({ code }) => ends.push(code),
      );
    const calls = [encode('hello'), encode('l', controller.signal), encode('he')];
    controller.abort();
    await Promise.all(calls);
    expect(ends).toEqual(['ABORTED', 'hello', 'he']);
  });

  it('gives up aborted calls, and goes on with the others', async () => {
    const tokenizer = await byteLevel();
    const controller = new AbortController();
    const long = () => tokenizer.encodeAsync('l'.repeat(4e6), { signal: controller.signal });
    const calls = Promise.allSettled([long(), long(), tokenizer.encodeAsync('hello')]);
    setImmediate(() => controller.abort());
    const aborted = { reason: { code: 'ABORTED' } };
    expect(await calls).toMatchObject([aborted, aborted, { value: tokenizer.encode('hello') }]);
  });
});
