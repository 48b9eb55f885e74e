// What the copies move is compared with a GPU's in tools/differential.
import { encodeTensorMap } from '..';
import { faultOf, kernelOf, TestMemory } from '../testing/machine';

test.each([
  ['a tile that is not aligned', 'misaligned', '2d', '[tile+64], [%out, {0, 0}]'],
  ['a corner that is not aligned', 'misaligned', '2d', '[tile], [%out, {1, 0}]'],
  ['a map of another rank', 'illegal-instruction', '1d', '[tile], [%out, {0}]'],
  ['bytes that are no map', 'illegal-instruction', '2d', '[tile], [%out+128, {0, 0}]'],
  ['a box that overruns its tile', 'out-of-bounds', '2d', '[tile+128], [%out, {0, 0}]'],
  ['a tensor that overruns its memory', 'out-of-bounds', '2d', '[tile], [%out, {0, 4}]'],
])('a tensor copy with %s is %s', (_, kind, rank, operands) => {
  const memory = new TestMemory();
  const maps = new Uint8Array(256);
  const layout = { shape: [16, 8], strides: [4, 64], box: [16, 4], steps: [1, 1] };
  const address = memory.add(new Float32Array(16 * 6));
  maps.set(
    encodeTensorMap({ ...layout, address, elementBytes: 4, swizzleBytes: 16, fillsWithNaN: false }),
  );
  const ptx = kernelOf(
    `cp.async.bulk.tensor.${rank}.shared::cluster.global.mbarrier::complete_tx::bytes ${operands}, [gate];`,
    '.shared .align 128 .b8 tile[256]; .shared .b64 gate;',
  );
  expect(faultOf(ptx, [maps], { memory })).toMatchObject({ kind, line: 5 });
});
