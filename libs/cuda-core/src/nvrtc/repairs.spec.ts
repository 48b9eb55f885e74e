import { writeFileSync } from 'node:fs';
import { useSandbox } from '../native/testing/prerequisites';
import { compile } from './compile';
import { standardHeaders } from './standard-headers';
import { describeWithNvrtc, storedBy, storing } from './testing/nvrtc-suite';

const sandbox = useSandbox();
const stored = async (source, options = {}) => {
  const compiled = await compile(source, { cache: false, ...options });
  expect(compiled.log).toBe('');
  return storedBy(compiled);
};

describeWithNvrtc('what nvcc takes and NVRTC alone does not', () => {
  it('has fixed-width integers, limits and INFINITY with no include, and keeps line numbers', async () => {
    const truths = [
      'sizeof(uint8_t) + sizeof(int64_t) == 9 && (int16_t)-1 < 0 && UINT32_MAX == ~0u',
      'INT_MIN < 0 && INT_MAX == 0x7fffffff && INT64_MAX == LLONG_MAX && UCHAR_MAX == 255',
      'INFINITY > FLT_MAX && FLT_MAX == 3.402823466e38f && DBL_MAX == 1.7976931348623157e308',
      'NAN != NAN && M_PI > 3.14159 && 1 + FLT_EPSILON > 1',
      '__float_as_uint(NAN) == 0x7fc00000 && LEAST < -FLT_MAX',
    ];
    const source = `constexpr float LEAST = -INFINITY; __constant__ float ends[] = { INFINITY, NAN };\n${storing(`${truths.join(' && ')} ? __LINE__ : 0`)}`;
    expect(await stored(source)).toBe(2);
  });

  it("has C's headers, which go together with the toolkit's", async () => {
    const names = [...standardHeaders().map(([name]) => name), 'cuda/std/cstdint', 'cuda_fp16.h'];
    const includes = names.map((name) => `#include <${name}>\n`).join('');
    expect(await stored(includes + storing('sizeof(std::floor(1.0)) - sizeof(std::uint8_t)'))).toBe(
      7,
    );
  });

  it("leaves alone a source's own types and headers", async () => {
    expect(await stored(`typedef char uint64_t;\n${storing('sizeof(uint64_t)')}`)).toBe(1);
    sandbox.write('stdint.h', '#define OWN 3');
    const options = { includePaths: [sandbox.path()] };
    expect(await stored(`#include <stdint.h>\n${storing('OWN')}`, options)).toBe(3);
  });

  it('takes headers with a byte-order mark, though two have one name', async () => {
    sandbox.write(
      'ä/same.h',
      '\uFEFF// a\r\n#pragma once\r\n#include "../b/b.h"\r\nconst int a = 40;',
    );
    sandbox.write('b/b.h', '#include "same.h"\n#include "../ä/same.h"');
    sandbox.write('b/same.h', '\uFEFF#pragma once\nconst int b = 2;');
    const source = `#include "ä/same.h"\n#include <b.h>\n${storing('(uint8_t)(a + b)')}`;
    const options = { fileName: sandbox.path('k.cu'), includePaths: [sandbox.path('b')] };
    expect(await stored(source, options)).toBe(42);
  });

  it('passes on the bytes of Latin-1, and refuses UTF-16 by name', async () => {
    const latin1 = Buffer.from(storing('sizeof "\xe9" * 1000 + (unsigned char)*"\xe9"'), 'latin1');
    expect(await stored(latin1)).toBe(2233);
    const utf16 = Buffer.from(`\uFEFF${storing(1)}`, 'utf16le');
    await expect(compile(utf16, { fileName: 'wide.cu' })).rejects.toThrow(/wide.cu .*UTF-16/);
    writeFileSync(sandbox.path('wide.h'), utf16);
    const including = compile('#include <wide.h>', { includePaths: [sandbox.path()] });
    await expect(including).rejects.toThrow(/wide.h .*UTF-16/);
  });
});
