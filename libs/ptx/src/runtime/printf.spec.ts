import { faultOf, kernelOf, run } from '../testing/machine';
import { formatPrintf } from './printf';

const double = (value: number) => new BigUint64Array(Float64Array.of(value).buffer)[0];

test.each([
  ['%d|%5d|%-5d|%05d|%+d|%.3d', [-1n, 42n, 42n, -42n, 7n, 7n], '-1|   42|42   |-0042|+7|007'],
  ['%u %hhd %llx %#X %#o', [-1n, 255n, -1n, 255n, 8n], '4294967295 -1 ffffffffffffffff 0XFF 010'],
  ['%*d|%.*f', [-4n, 1n, 1n, double(0.25)], '1   |0.2'],
  ['%f %.0f %.0f %8.2f', [1.5, 2.5, 3.5, -0.005].map(double), '1.500000 2 4    -0.01'],
  ['%.0f', [double(1e22)], '10000000000000000000000'],
  ['%e %.2E', [0, 9.999e-100].map(double), '0.000000e+00 1.00E-99'],
  [
    '%g %g %g %g %#g',
    [100000, 1e6, 0.0001, 1.5e-5, 1].map(double),
    '100000 1e+06 0.0001 1.5e-05 1.00000',
  ],
  ['%f %05F %a %.1a', [-Infinity, NaN, 0.75, 1.97].map(double), '-inf   NAN 0x1.8p-1 0x2.0p+0'],
  ['%c %p %p %s %.2s 100%% %y', [65n, 255n, 0n, 0n, 1n], 'A 0xff (nil) (null) te 100% %y'],
])('%s is formatted as in C', (format, values, expected) => {
  const queue = [...values];
  const text = (_: bigint, maxLength: number) => 'text'.slice(0, maxLength);
  expect(formatPrintf(format, { next: () => queue.shift() as bigint, text })).toBe(expected);
});

const string = (name: string, text: string) =>
  `.global .b8 ${name}[] = {${[...Buffer.from(text), 0]}};`;

test('printf reads aligned arguments from the stack, in the order of the threads', () => {
  const declarations = `.extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
    ${string('format', '%d é %.1f\n')}`;
  const body = `.local .align 8 .b8 list[16]; st.local.u32 [list], %t; st.local.f64 [list+8], 0.5;
    cvta.local.u64 %rd1, list; cvta.global.u64 %rd2, format; call (%r1), vprintf, (%rd2, %rd1);`;
  let printed = '';
  run(kernelOf(body, declarations), [0], { block: 2, print: (text) => (printed += text) });
  expect(printed).toBe('0 é 0.5\n1 é 0.5\n');
});

test('a failed assert prints as the driver does, and faults', () => {
  const declarations = `${string('why', 'i < n')} ${string('file', 'a.cu')} ${string('where', 'void k()')}
    .extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);`;
  const print = jest.fn();
  const ptx = kernelOf('call __assertfail, (why, file, 12, where, 1);', declarations);
  expect(faultOf(ptx, [0], { print }).kind).toBe('assert');
  expect(print.mock.calls).toEqual([
    ['a.cu:12: void k(): block: [0,0,0], thread: [0,0,0] Assertion `i < n` failed.\n', 'stderr'],
  ]);
});
