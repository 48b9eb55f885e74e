import { loadTokenizer } from '../..';
import { record } from './recording';

const { vocabularies, chats } = record('text');

it.each<any>(vocabularies)(
  "$name has the Python tokenizer's tokens",
  async ({ path, texts, plain, control }) => {
    const tokenizer = await loadTokenizer(path);
    expect(texts.length).toBeGreaterThan(500);
    texts.forEach((text, i) => {
      expect([text, tokenizer.encode(text)]).toEqual([text, plain[i]]);
      if (control)
        expect([text, tokenizer.encode(text, { start: true, control: true })]).toEqual([
          text,
          control[i],
        ]);
    });
  },
);

it.each<any>(chats)("chat %# has transformers' text and tokens", async (chat) => {
  const tokenizer = await loadTokenizer(chat.path, { chatTemplate: chat.template ?? undefined });
  const options = { tools: chat.tools ?? undefined };
  expect(tokenizer.renderChat(chat.messages, options)).toBe(chat.text);
  expect(tokenizer.encodeChat(chat.messages, options)).toEqual(chat.tokens);
});
