import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

function cc(args: string[], input: string): string {
  const compiler = process.env['CC'] || 'cc';
  return execFileSync(compiler, ['-w', '-x', 'c', '-', ...args], {
    input,
    encoding: 'utf8',
    maxBuffer: 2 ** 26,
  });
}

/** What `cuda.h` itself declares, with comments and the system headers' contents removed. */
export function preprocess(includeDir: string, ...flags: string[]): string {
  const output = cc(['-E', '-dD', '-I', includeDir, ...flags], '#include <cuda.h>\n');
  let inHeader = false;
  return output
    .split('\n')
    .filter((line) => {
      const marker = /^# \d+ "(.*)"/.exec(line);
      if (marker) inHeader = marker[1].endsWith('/cuda.h');
      return inHeader && !marker;
    })
    .join('\n');
}

/** Asks the C compiler for the value of each integer expression, given `cuda.h`. */
export function evaluate(includeDir: string, expressions: readonly string[]): Map<string, number> {
  const program = `#include <cuda.h>
#include <stddef.h>
#include <stdio.h>
int main(void) {
${expressions.map((expression) => `printf("%lld\\n", (long long)(${expression}));`).join('\n')}
}`;
  const folder = mkdtempSync(join(tmpdir(), 'bindgen-'));
  try {
    const probe = join(folder, 'probe');
    cc(['-I', includeDir, '-o', probe], program);
    const values = execFileSync(probe, { encoding: 'utf8' }).split('\n');
    return new Map(expressions.map((expression, i) => [expression, Number(values[i])]));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
