import { InvalidArgumentError } from 'commander';
import { kernelArgument } from './kernel-argument';

it.each([
  ['i8:-0x80', { type: { name: 'i8' }, value: -128 }],
  ['u64:18446744073709551615', { value: 2n ** 64n - 1n }],
  ['bf16:1e-3', { value: 0.001 }],
  ['f32:-inf', { value: -Infinity }],
  ['f64:NaN', { value: NaN }],
  ['in:a:b', { kind: 'in', path: 'a:b' }],
  ['out:a:b:1KiB', { kind: 'out', path: 'a:b', bytes: 1024 }],
])('reads %s', (text, expected) => expect(kernelArgument(text)).toMatchObject(expected));

it.each(['', '7', 'i32:', 'i32:1.5', 'f32: ', 'f32:x', 'in:', 'out:a', 'out::4', 'constructor:1'])(
  'refuses %j',
  (text) => expect(() => kernelArgument(text)).toThrow(InvalidArgumentError),
);
