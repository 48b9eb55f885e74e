import { bf16, f16 } from '../..';

describe.each([
  ['f16', f16, 0x7c00],
  ['bf16', bf16, 0x7f80],
])('%s', (_, type, infinity) => {
  it('encodes every value exactly, and rounds what lies between to nearest even', () => {
    const wrong: number[] = [];
    for (let bits = 0; bits < infinity - 1; bits++) {
      const [low, high] = [type.decode(bits), type.decode(bits + 1)];
      const [middle, nudge] = [(low + high) / 2, (high - low) / 2 ** 30];
      const got = [low, -low, middle - nudge, middle, middle + nudge, high - nudge].map(
        type.encode,
      );
      const expected = [bits, bits | 0x8000, bits, bits + (bits % 2), bits + 1, bits + 1];
      if (got.some((value, i) => value !== expected[i])) wrong.push(bits);
    }
    expect(wrong).toEqual([]);
  });

  it('keeps infinities and NaN', () => {
    const values = [Infinity, -Infinity, NaN, 1e300];
    expect(values.map((v) => type.decode(type.encode(v)))).toEqual([
      Infinity,
      -Infinity,
      NaN,
      Infinity,
    ]);
  });
});

it('decodes known bit patterns', () => {
  expect([0x3c00, 0x7bff, 0x0001, 0xc000].map(f16.decode)).toEqual([1, 65504, 2 ** -24, -2]);
  expect([0x3f80, 0x0001, 0x4049].map(bf16.decode)).toEqual([1, 2 ** -133, 3.140625]);
});
