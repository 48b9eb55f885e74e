import { Matrix, type MatrixRequest } from './matrix';

it('refuses a result exactly when it shares a byte with a factor', () => {
  let state = 1;
  const random = (below: number) => ((state = (state * 48271) % 2147483647) >> 4) % below;
  const draw = (name: 'a' | 'c') => {
    const [rows, columns, batches, bytes] = [
      1 + random(3),
      1 + random(3),
      1 + random(3),
      2 << random(2),
    ];
    const [leading, position] = [columns + random(8), bytes * random(12)];
    const stride = name === 'c' ? rows * leading + random(9) : random(20);
    const memory = { position, length: 1000, type: { bytes } } as MatrixRequest['memory'];
    const covered = new Set<number>();
    for (let i = 0; i < batches * rows; i++) {
      const start = position + bytes * (Math.floor(i / rows) * stride + (i % rows) * leading);
      for (let at = 0; at < columns * bytes; at++) covered.add(start + at);
    }
    return {
      covered,
      matrix: new Matrix({ name, memory, rows, columns, batches, leading, stride, byRows: true }),
    };
  };
  const outcomes = Array.from({ length: 2000 }, () => {
    const [a, c] = [draw('a'), draw('c')];
    const shares = [...a.covered].some((at) => c.covered.has(at));
    try {
      c.matrix.assertWritable([a.matrix]);
      return `${shares}: allowed`;
    } catch (error) {
      return `${shares}: ${(error as Error).message}`;
    }
  });
  expect(new Set(outcomes)).toEqual(new Set(['false: allowed', 'true: c must not overlap a']));
});
