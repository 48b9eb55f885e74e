import { parseModule } from '..';
import { kernelOf } from '../testing/machine';

const compile = (body: string, target: number, version: string) =>
  parseModule(kernelOf(body).replace('sm_90', `sm_${target}`).replace('8.0', version)).kernel('k');

// As ptxas 13.0 answers.
test.each([
  ['redux.sync.add.u32 %r1, %t, -1;', 80, '7.0'],
  ['add.bf16x2 %r1, %t, %t;', 90, '7.8'],
  ['fma.rn.bf16x2 %r1, %t, %t, %t;', 80, '7.0'],
  ['movmatrix.sync.aligned.m8n8.trans.b16 %r1, %t;', 75, '7.8'],
  ['elect.sync %r1|%p1, -1;', 90, '8.0'],
])('%s needs sm_%i and version %s', (body, target, version) => {
  expect(compile(body, target, version)).toBeDefined();
  expect(() => compile(body, 72, version)).toThrow(`needs .target sm_${target} or later`);
  expect(() => compile(body, target, '6.5')).toThrow(`needs .version ${version} or later`);
});
