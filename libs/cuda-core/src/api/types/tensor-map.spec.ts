import { f32, i32, TensorMap } from '../..';
import { tilesModule } from '../../testing/kernels/generated';
import { codeOf, one, simulated, useRig } from '../../testing/rig';

const rig = useRig();

it.each([
  ['zero', 0],
  ['nan', NaN],
])('gives a kernel tiles of a strided matrix, with %s beyond its edge', async (fill, beyond) => {
  const matrix = await rig.ctx.upload(Float32Array.from({ length: 6 * 20 }, (_, i) => i));
  const map = new TensorMap(matrix, { shape: [6, 14], strides: [20], box: [4, 8], fill });
  const readTile = rig.ctx.loadModule(tilesModule).kernel('readTile');
  const out = rig.ctx.zeros(f32, 32);
  readTile.launch(one, map, 3, 8, out);
  matrix.dispose();
  const expected = [3, 4, 5, 6].flatMap((row) =>
    [8, 9, 10, 11, 12, 13, 14, 15].map((column) =>
      row < 6 && column < 14 ? row * 20 + column : beyond,
    ),
  );
  expect([...(await out.download())]).toEqual(expected);
  expect(codeOf(() => readTile.launch(one, map, 0, 0, out))).toBe('DISPOSED');
});

it('describes one axis, and five', () => {
  const memory = rig.ctx.alloc(f32, 64);
  for (const shape of [[64], [2, 2, 2, 2, 4]]) {
    expect(new TensorMap(memory, { shape, box: shape }).bytes.some(Boolean)).toBe(true);
  }
});

it.each([
  [{ shape: [9, 16] }, 'spans 144 elements, but its memory has 128'],
  [{ shape: [1, 1, 1, 1, 1, 16] }, 'shape must be 5 integers'],
  [{ shape: [8, 15] }, 'strides must be a multiple of 16 bytes'],
  [{ box: [257, 8] }, 'box must be 2 integers from 1 to 256'],
  [{ box: [4, 2] }, 'rows must be a multiple of 16 bytes'],
  [{ box: [4, 16], swizzle: 32 }, 'at most 32 bytes'],
  [{ swizzle: 16 }, 'swizzle must be one of'],
  [{ fill: 'nan' }, 'must be zero'],
])('refuses %j', (options, message) => {
  const memory = rig.ctx.alloc(i32, 128);
  expect(() => new TensorMap(memory, { shape: [8, 16], box: [4, 8], ...options })).toThrow(message);
});

it('needs compute capability 9.0', () => {
  const { cuda } = simulated({ attributes: { COMPUTE_CAPABILITY_MAJOR: 8 } });
  using ctx = cuda.device(0).primaryContext();
  expect(codeOf(() => new TensorMap(ctx.alloc(f32, 4), { shape: [4], box: [4] }))).toBe(
    'UNSUPPORTED',
  );
});
