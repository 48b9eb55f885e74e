import { parseModule } from '..';
import { kernelOf } from '../testing/machine';

const compile = (body: string) =>
  parseModule(kernelOf(body, '.shared .align 16 .u32 tile[4];')).kernel('k');

// ptxas 13.0 refuses the first of each pair, and takes the second.
test.each([
  ['add.u32 %r1, %f1, 1;', 'add.f32 %r1, %f1, 1.0;', 'is a .f32, not a .u32'],
  ['add.u32 %r1, %rd1, 1;', 'cvt.u32.u32 %r1, %rd1;', 'is a .b64, not a .u32'],
  ['mov.f32 %f1, 1;', 'mov.b32 %f1, 1;', 'an integer constant'],
  ['add.u32 %r1, %t, 1.0;', 'mov.b32 %r1, 0f3F800000;', 'a float constant'],
  ['add.u32 %r1, %tid.x, 1;', 'cvt.u64.u32 %rd1, %tid.x;', 'only mov and cvt'],
  ['ld.f16 %h1, [%out];', 'ld.b16 %h1, [%out];', 'this type'],
  ['ld.shared.nc.u32 %r1, [tile];', 'ld.global.nc.u32 %r1, [%out];', 'needs .global'],
  ['ld.acquire.u32 %r1, [%out];', 'ld.acquire.gpu.u32 %r1, [%out];', 'a scope'],
  ['st.acquire.gpu.u32 [%out], 1;', 'st.release.gpu.u32 [%out], 1;', 'ordering'],
  ['ld.v4.u64 {%rd1, %rd2, %rd3, %rd4}, [%out];', 'ld.v2.u64 {%rd1, %rd2}, [%out];', 'sm_100'],
  ['red.local.add.u32 [%out], 1;', 'red.global.add.u32 [%out], 1;', 'global or shared'],
  ['red.add.s64 [%out], 1;', 'red.min.s64 [%out], 1;', 'adds .u64'],
  ['red.exch.b32 [%out], 1;', 'atom.exch.b32 %r1, [%out], 1;', 'only atom'],
  ['vote.any.pred %p1, %p2;', 'vote.sync.any.pred %p1, %p2, -1;', 'needs .sync'],
  [
    'cp.async.cg.shared.global [tile], [%out], 4;',
    'cp.async.ca.shared.global [tile], [%out], 4;',
    '16',
  ],
])('refuses %s', (wrong, right, reason) => {
  expect(() => compile(wrong)).toThrow(reason);
  expect(compile(right)).toBeDefined();
});
