import fc from 'fast-check';
import { ModelFileError } from '../errors';
import { openModel } from '../open-model';
import { gguf, ggufValue, safetensors } from '../testing/model-writers';
import { forEachMember, parseJson } from './json-members';

const { array, string, u32 } = ggufValue;

const samples = {
  GGUF: gguf(
    [
      { name: 'blk.0.q', type: 2, shape: [2, 32], bytes: 36 },
      { name: 'norm', bytes: 7 },
    ],
    [
      ['tokens', array([string('a'), string('bc')])],
      ['grid', array([array([u32(1)])])],
      ['split.count', u32(1)],
    ],
    { alignment: 16 },
  ),
  safetensors: safetensors([
    ['a', 3],
    ['layers.1.b', 16, 'F32', [2, 2]],
    ['c', 0],
  ]),
};

/** Overwrites, inserts or deletes a few bytes, with values that lengths and JSON are sensitive to. */
function mutationsOf(sample: Buffer) {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 0xff, ...Buffer.from('{}[]",:\\-e.09 ')));
  const edit = fc.tuple(
    fc.nat(sample.length),
    fc.array(byte, { maxLength: 3 }),
    fc.option(fc.nat(3), { freq: 2 }),
  );
  return fc.array(edit, { minLength: 1, maxLength: 3 }).map((edits) => {
    const bytes = [...sample];
    for (const [at, added, removed] of edits) bytes.splice(at, removed ?? added.length, ...added);
    return Buffer.from(bytes);
  });
}

it.each(Object.entries(samples))(
  'a mutated %s file gives a sound model or a typed error',
  async (_, sample) => {
    const outcomes = new Set();
    await fc.assert(
      fc.asyncProperty(mutationsOf(sample), async (file) => {
        const model = await openModel(file).catch((error) => error);
        outcomes.add(model.code ?? 'opened');
        if (model instanceof ModelFileError) return;
        for (const { value } of model.metadata) expect(value).toBeDefined();
        for (const { offset, bytes } of model.tensors) {
          expect(Number.isInteger(bytes) && bytes >= 0 && offset + bytes <= file.length).toBe(true);
        }
      }),
      { seed: 1, numRuns: 1000 },
    );
    expect([...outcomes]).toEqual(expect.arrayContaining(['opened', 'TRUNCATED', 'MALFORMED']));
  },
);

it('the member scanner accepts exactly the objects that JSON.parse does', () => {
  const attempt = (parse) => {
    try {
      return JSON.stringify(parse());
    } catch {
      return 'refused';
    }
  };
  const texts = fc
    .dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 3 })
    .map((object) => Buffer.from(JSON.stringify(object, null, 1)))
    .chain((text) => fc.oneof(fc.constant(text), mutationsOf(text)))
    .map(String)
    .filter((text) => text.startsWith('{'));
  fc.assert(
    fc.property(texts, (text) => {
      const scanned = attempt(() => {
        const members: [string, unknown][] = [];
        forEachMember('', text, (key, value) => members.push([key, parseJson('', value)]));
        return Object.fromEntries(members);
      });
      expect(scanned).toBe(attempt(() => JSON.parse(text)));
    }),
    { seed: 2, numRuns: 1000 },
  );
});
