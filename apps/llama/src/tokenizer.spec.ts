import { openModel } from '@warpline/model-cache';
import fc from 'fast-check';
import { madeUpModel } from './testing/made-up-model';
import { describeWithModels, greedy, own, STORIES } from './testing/rig';
import { Tokenizer } from './tokenizer';

const tokenizerOf = async (source) => new Tokenizer(own(await openModel(source)).metadata);

it.each([
  ['the best pair first', 'aab', [1, 8, 7]],
  ['the leftmost of equals first', 'baaa', [1, 3, 5, 6, 4]],
  ['unknown where there are no byte tokens', 'c', [1, 3, 0]],
  ['only the start for no text', '', [1]],
])('takes %s', async (_, text, tokens) => {
  expect((await tokenizerOf(madeUpModel())).encode(text)).toEqual(tokens);
});

describeWithModels('a trained vocabulary', () => {
  it("gives llama.cpp's tokens", async () => {
    expect((await tokenizerOf(STORIES)).encode(greedy().prompt)).toEqual(greedy().promptTokens);
  });

  it('spells any text, and takes none of it for a control token', async () => {
    const tokenizer = await tokenizerOf(STORIES);
    const spells = (text: string) => {
      const bytes = Buffer.concat(tokenizer.encode(text).map((token) => tokenizer.bytes[token]));
      expect(bytes.toString()).toBe(` ${text.replaceAll('▁', ' ')}`);
    };
    fc.assert(fc.property(fc.string({ unit: 'grapheme', minLength: 1 }), spells), {
      seed: 1,
      examples: [['<s> </s><0x0A>'], ['  two\r\nlines\t'], ['the little girl '.repeat(2000)]],
    });
  });
});
