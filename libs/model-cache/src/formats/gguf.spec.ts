import { gguf as referenceGguf } from '@huggingface/gguf';
import { openModel } from '../open-model';
import { describeWithModels, fileOf, publicModel, refusal } from '../testing/files';
import { gguf, ggufValue, seededBytes, u32, u64 } from '../testing/model-writers';

const { array, string } = ggufValue;
const weights = [
  { name: 'a', bytes: 5 },
  { name: 'b', bytes: 64 },
];

describe('GGUF', () => {
  it.each([{ alignment: 16 }, { alignment: 64 }, { version: 2 }])(
    'opens with %j',
    async (options) => {
      using model = await openModel(gguf(weights, [], options));
      expect(model.tensor('b').offset - model.tensor('a').offset).toBe(options.alignment ?? 32);
      expect(Buffer.from(await model.read('b'))).toEqual(seededBytes(64, 'b'));
    },
  );

  it('reads records that straddle, or exceed, what is read at a time', async () => {
    const names = [70_000, 5, 600_000, 600_000, 3_000_000, 7].map((length, i) =>
      `${i}`.repeat(length),
    );
    const file = gguf(
      names.map((name) => ({ name, bytes: 5 })),
      [['k', array([string('kept')])]],
    );
    using model = await openModel(file);
    expect(model.tensors.map(({ name }, i) => name === names[i])).toEqual(names.map(() => true));
    expect(Buffer.from(await model.read(names[5]))).toEqual(seededBytes(5, names[5]));
    expect(model.metadata.strings('k')).toEqual(['kept']);
    await expect(openModel(file.subarray(0, 2_000_000))).rejects.toEqual(
      refusal('TRUNCATED', 'header', { actualBytes: 2_000_000 }),
    );
  });

  it('gives like tensors one shape', async () => {
    using model = await openModel(gguf(['a', 'b'].map((name) => ({ name, bytes: 4 }))));
    expect(model.tensor('a').shape).toBe(model.tensor('b').shape);
  });

  it('opens with no tensors, and keeps the first of a repeated key', async () => {
    using model = await openModel(
      gguf(
        [],
        [
          ['k', string('first')],
          ['k', string('second')],
        ],
      ),
    );
    expect(model.tensors).toEqual([]);
    expect([...model.metadata]).toEqual([{ key: 'k', type: 'string', value: 'first' }]);
  });

  it('opens without the padding after the last tensor', async () => {
    const file = gguf([
      { name: 'a', bytes: 5 },
      { name: 'empty', bytes: 0 },
    ]);
    using model = await openModel(file.subarray(0, -27));
    expect((await model.read('a')).length).toBe(5);
    expect((await model.read('empty')).length).toBe(0);
  });

  it.each([
    [[], 0, 4],
    [[0], 0, 0],
    [[2, 0], 0, 0],
    [[3, 64], 2, 108],
    [[32], 9, 36],
    [[2, 256], 14, 420],
    [[128], 41, 18],
  ])('sizes shape %j of type %i as %i bytes', async (shape, type, bytes) => {
    using model = await openModel(gguf([{ name: 't', shape, type, bytes }]));
    expect(model.tensors).toMatchObject([{ shape, bytes }]);
  });

  it('treats __proto__ and constructor as ordinary names', async () => {
    using model = await openModel(
      gguf([{ name: '__proto__', bytes: 1 }], [['__proto__', string('x')]]),
    );
    expect([model.has('__proto__'), model.has('constructor')]).toEqual([true, false]);
    expect([model.metadata.get('__proto__'), model.metadata.get('constructor')]).toEqual([
      'x',
      undefined,
    ]);
  });

  it('lists a tensor of an unknown type, and refuses only that one', async () => {
    using model = await openModel(gguf([{ name: 'new', type: 99, bytes: 40 }, ...weights]));
    expect(model.tensor('new')).toMatchObject({ dtype: 'UNKNOWN_99', loadable: false, bytes: 64 });
    await expect(model.read('new')).rejects.toEqual(refusal('UNSUPPORTED_DTYPE', '"new"'));
    expect(Buffer.from(await model.read('a'))).toEqual(seededBytes(5, 'a'));
  });

  it('lets two names share the same bytes', async () => {
    using model = await openModel(gguf([weights[1], { name: 'tied', bytes: 64, offset: 0 }]));
    expect(await model.read('tied')).toEqual(await model.read('b'));
  });

  it('refuses every cut of a file as truncated, with both sizes', async () => {
    const whole = gguf(weights, [['tokens', array([string('x'), string('yz')])]]);
    for (let length = 1; length < whole.length; length++) {
      const error = await openModel(whole.subarray(0, length)).catch((thrown) => thrown);
      expect(error).toEqual(
        refusal('TRUNCATED', `${error.expectedBytes}`, { actualBytes: length }),
      );
      expect(error.expectedBytes).toBeGreaterThan(length);
    }
  });

  const huge = u64(2n ** 63n);
  const nested = Array.from({ length: 100 }).reduce<any>((inner) => array([inner]), string(''));
  it.each([
    ['a huge tensor count', Buffer.concat([gguf([]).subarray(0, 8), huge, u64(0)]), 'TRUNCATED'],
    ['a huge key count', Buffer.concat([gguf([]).subarray(0, 16), huge]), 'TRUNCATED'],
    ['a huge string', gguf([], [['k', { type: 8, bytes: huge }]]), 'TRUNCATED'],
    [
      'a huge array',
      gguf([], [['k', { type: 9, bytes: Buffer.concat([u32(8), huge]) }]]),
      'TRUNCATED',
    ],
    [
      'a size that wraps at 2^64',
      gguf([{ name: 't', bytes: 1, shape: [2 ** 32, 2 ** 32] }]),
      'TRUNCATED',
    ],
    ['a dimension past 2^53', gguf([{ name: 't', bytes: 0, shape: [2n ** 63n, 0] }]), 'MALFORMED'],
    ['deep nesting', gguf([], [['k', nested]]), 'HEADER_TOO_LARGE'],
    ['an unknown value type', gguf([], [['k', { type: 13, bytes: u64(0) }]]), 'MALFORMED'],
    ['version 1', gguf([], [], { version: 1 }), 'UNSUPPORTED_VERSION'],
    ['an alignment of 0', gguf([], [['general.alignment', ggufValue.u32(0)]]), 'MALFORMED'],
    ['an alignment of 24', gguf(weights, [], { alignment: 24 }), 'MALFORMED'],
    ['part of a block', gguf([{ name: 't', type: 2, shape: [2, 16], bytes: 18 }]), 'MALFORMED'],
    ['a misaligned tensor', gguf([{ name: 't', bytes: 4, offset: 4 }]), 'MALFORMED'],
    ['an overlap', gguf([weights[1], { name: 't', bytes: 4, offset: 32 }]), 'MALFORMED'],
    ['a name twice', gguf([...weights, ...weights]), 'DUPLICATE_TENSOR'],
  ])('refuses %s', async (_, file, code) => {
    await expect(openModel(file)).rejects.toEqual(refusal(code));
  });
});

describe('GGUF metadata', () => {
  it('decodes a long array only when asked, even after the model is disposed', async () => {
    const tokens = Array.from({ length: 30_000 }, (_, i) => `▁tök${i}`);
    const path = fileOf(
      gguf(weights, [
        ['tokens', array(tokens.map(string))],
        ['after', string('x')],
      ]),
    );
    const decode = jest.spyOn(Buffer.prototype, 'toString');
    const model = await openModel(path);
    const listed = Array.from(model.metadata, ({ key, elementType, length }) => [
      key,
      elementType,
      length,
    ]);
    const decoded = decode.mock.calls.length;
    decode.mockRestore();
    model.dispose();
    expect(listed).toEqual([
      ['tokens', 'string', 30_000],
      ['after', undefined, undefined],
    ]);
    expect(decoded).toBeLessThan(100);
    expect(model.metadata.strings('tokens')).toEqual(tokens);
    const { bytes, starts, ends } = model.metadata.utf8('tokens');
    const found = Array.from(starts, (at, i) =>
      Buffer.from(bytes.subarray(at, ends[i])).toString(),
    );
    expect(found).toEqual(tokens);
  });

  it('gives typed values, fallbacks and clear refusals', async () => {
    const wide = (value) => ({ type: 10, bytes: u64(value) });
    using model = await openModel(
      gguf(
        [],
        [
          ['small', wide(7)],
          ['large', wide(2n ** 64n - 1n)],
          ['negative', { type: 1, bytes: Buffer.from([0xfe]) }],
          ['flag', { type: 7, bytes: Buffer.from([1]) }],
          ['wides', array([wide(1), wide(2)])],
          ['grid', array([array([string('a')]), array([], 4)])],
        ],
      ),
    );
    const { metadata } = model;
    expect([
      metadata.number('small'),
      metadata.number('negative'),
      metadata.number('no', 3),
    ]).toEqual([7, -2, 3]);
    expect([metadata.boolean('flag'), metadata.boolean('no', false)]).toEqual([true, false]);
    expect(metadata.numbers('wides')).toEqual([1, 2]);
    expect(metadata.get('grid')).toEqual([['a'], []]);
    expect(metadata.get('large')).toBe(2n ** 64n - 1n);
    expect(() => metadata.number('large')).toThrow(refusal('WRONG_TYPE', 'too large'));
    expect(() => metadata.strings('wides')).toThrow(refusal('WRONG_TYPE', 'u64[]'));
    expect(() => metadata.string('no')).toThrow(refusal('NO_MATCH', '"no"'));
  });
});

describeWithModels('against @huggingface/gguf', () => {
  it.each(['stories260K.gguf', 'stories260K-Q4_0.gguf', 'test-le-v3.gguf', 'test-be-v3.gguf'])(
    '%s',
    async (name) => {
      const theirs = await referenceGguf(publicModel(name), { allowLocalFile: true });
      const { version, tensor_count, kv_count, ...keys } = theirs.metadata;
      using model = await openModel(publicModel(name));
      expect(model.byteOrder === 'little').toBe(theirs.littleEndian);
      expect(
        Object.fromEntries(Array.from(model.metadata, ({ key, value }) => [key, value])),
      ).toEqual(keys);
      expect(model.tensors).toMatchObject(
        theirs.tensorInfos.map(({ name, shape, offset }) => ({
          name,
          shape: shape.map(Number).reverse(),
          fileOffset: Number(theirs.tensorDataOffset + offset),
        })),
      );
    },
  );
});
