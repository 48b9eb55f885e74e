import { openModel } from '../open-model';
import { refusal } from '../testing/files';
import { safetensors, safetensorsOf, seededBytes, u64 } from '../testing/model-writers';

const bytesAt = (start, end) => ({ dtype: 'U8', shape: [end - start], data_offsets: [start, end] });

describe('safetensors', () => {
  it.each([
    ['F32', [], 4],
    ['F32', [0], 0],
    ['F32', [2, 0], 0],
    ['F4', [2, 8], 8],
    ['F6_E3M2', [4], 3],
    ['C64', [2], 16],
    ['F3_FUTURE', [5], 7],
  ])('reads %s%j as %i bytes', async (dtype, shape, bytes) => {
    using model = await openModel(
      safetensors([
        ['first', 3],
        ['t', bytes, dtype, shape],
        ['last', 1],
      ]),
    );
    expect(model.tensor('t')).toMatchObject({ dtype, shape, bytes, loadable: true });
    expect(Buffer.from(await model.read('t'))).toEqual(seededBytes(bytes, 't'));
  });

  it('keeps any name, in the order of the data', async () => {
    const names = ['__proto__', '10', 'constructor', '2', 'a"},\\', '\\"\\\\', 'é😀', ''];
    using model = await openModel(safetensors(names.map((name) => [name, 2])));
    expect(model.tensors.map(({ name }) => name)).toEqual(names);
  });

  it.each([3, 5000])('finds each of %i tensors by name, and refuses a repeat', async (count) => {
    const names = Array.from({ length: count }, (_, i) => `t${i}`);
    const header = (list) =>
      safetensorsOf(`{${list.map((name) => `"${name}":${JSON.stringify(bytesAt(0, 0))}`)}}`);
    using model = await openModel(header(names));
    expect(names.map((name) => model.tensor(name).name)).toEqual(names);
    expect(model.has('t')).toBe(false);
    await expect(openModel(header([...names, 't1']))).rejects.toEqual(
      refusal('DUPLICATE_TENSOR', '"t1"'),
    );
  });

  it('gives like tensors one shape, which cannot be changed', async () => {
    // The last shape competes with the first for a place among those remembered.
    const shapes = [[2], [2], [1, 2], [253]];
    using model = await openModel(safetensors(shapes.map((shape, i) => [`t${i}`, 1, 'X', shape])));
    const found = model.tensors.map(({ shape }) => shape);
    expect(found).toEqual(shapes);
    expect(found[0]).toBe(found[1]);
    expect(found.every(Object.isFrozen)).toBe(true);
  });

  it('reads metadata, white space and a header in another order than the data', async () => {
    const header = {
      b: bytesAt(2, 3),
      __metadata__: { ['__proto__']: 'pt', n: 1 },
      a: bytesAt(0, 2),
    };
    using model = await openModel(
      safetensorsOf(` ${JSON.stringify(header, null, '\t')}  `, Buffer.alloc(3)),
    );
    expect(model.tensors.map(({ name }) => name)).toEqual(['a', 'b']);
    expect([model.metadata.string('__proto__'), model.metadata.string('n')]).toEqual(['pt', '1']);
  });

  it.each(['{}', '{"__metadata__":null}'])('opens %s', async (header) => {
    using model = await openModel(safetensorsOf(header));
    expect([model.format, model.tensors.length, model.metadata.size]).toEqual([
      'safetensors',
      0,
      0,
    ]);
  });

  it.each([0x7b, 0x213c, 0x0280, 0x8b1f])(
    'is not fooled by a header length of %i',
    async (length) => {
      using model = await openModel(safetensorsOf('{}'.padEnd(length)));
      expect(model.format).toBe('safetensors');
    },
  );

  it('refuses every cut of a file as truncated', async () => {
    const whole = safetensors([
      ['a', 3],
      ['b', 9],
    ]);
    for (let length = 1; length < whole.length; length++) {
      await expect(openModel(whole.subarray(0, length))).rejects.toEqual(
        refusal('TRUNCATED', `has ${length}`, { actualBytes: length }),
      );
    }
  });

  const one = JSON.stringify(bytesAt(0, 4));
  it.each([
    ['a gap', { a: bytesAt(0, 1), b: bytesAt(2, 4) }, 'MALFORMED', 'gap'],
    ['an overlap', { a: bytesAt(0, 3), b: bytesAt(2, 4) }, 'MALFORMED', 'overlaps "a"'],
    ['bytes left over', { a: bytesAt(0, 3) }, 'MALFORMED', 'the file has'],
    ['a wrong size', { a: { ...bytesAt(0, 4), dtype: 'F32' } }, 'MALFORMED', 'takes 16'],
    ['half a byte', { a: { ...bytesAt(0, 4), dtype: 'F4', shape: [7] } }, 'MALFORMED', '3.5'],
    ['a negative dimension', { a: { ...bytesAt(0, 4), shape: [-2, -2] } }, 'MALFORMED', 'shape'],
    ['a record that is null', { a: null }, 'MALFORMED', 'dtype'],
    ['a name twice', `{"a":${one},"\\u0061":${one}}`, 'DUPLICATE_TENSOR', '"a"'],
    ['a trailing comma', `{"a":${one},}`, 'MALFORMED', 'JSON'],
    ['text after the end', `{"a":${one}}x`, 'MALFORMED', 'JSON'],
    ['deep nesting', `{"a":${'['.repeat(10_000)}`, 'HEADER_TOO_LARGE', 'nesting'],
    ['a name with a terminal escape', { '\x1b[2J\x9b': null }, 'MALFORMED', '\\u001b[2J\\u009b'],
  ])('refuses %s', async (_, header, code, text) => {
    await expect(openModel(safetensorsOf(header, Buffer.alloc(4)))).rejects.toEqual(
      refusal(code, text),
    );
  });

  it.each([100_000_001n, 2n ** 64n - 1n])('refuses a header of %d bytes', async (value) => {
    await expect(openModel(Buffer.concat([u64(value), Buffer.from('{"a":1}')]))).rejects.toEqual(
      refusal('HEADER_TOO_LARGE', `${value}`, { limit: 100_000_000 }),
    );
  });
});
