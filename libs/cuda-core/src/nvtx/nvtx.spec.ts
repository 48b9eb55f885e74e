import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describeGiven, missingCompiler, useSandbox } from '../native/testing/prerequisites';

const sandbox = useSandbox();

function output(NVTX_INJECTION64_PATH: string) {
  const script = `
    const { mark, range } = require(${JSON.stringify(join(__dirname, '../../dist/nvtx'))});
    const first = range('größe');
    const second = range(() => (process.stdout.write('named\\n'), 'second'));
    first[Symbol.dispose]();
    mark('between');
    for (const each of [second, second]) each[Symbol.dispose]();
    console.log(String(Object.keys(require.cache).some((path) => path.includes('node_modules/koffi'))));`;
  const env = { ...process.env, NVTX_INJECTION64_PATH };
  return execFileSync(process.execPath, ['-e', script], { env, encoding: 'utf8' });
}

it('makes no name and loads nothing when no profiler listens', () => {
  expect(output('')).toBe('false\n');
  expect(output(sandbox.path('none.so'))).not.toContain('named');
});

describeGiven(missingCompiler, 'under a profiler', () => {
  it('tells it of each mark, and once of the start and end of each range', () => {
    const profiler = sandbox.build(
      'profiler.so',
      `#include <stdio.h>
      static uint64_t last = 1ULL << 60;
      static void mark(const char *name) { dprintf(1, "mark %s\\n", name); }
      static uint64_t start(const char *name) { dprintf(1, "start %s\\n", name); return ++last; }
      static void end(uint64_t id) { dprintf(1, "end %d\\n", (int)(id - (1ULL << 60))); }
      struct Callbacks { size_t size; int (*get)(int, void ****, unsigned *); };
      int InitializeInjectionNvtx2(const void *(*exported)(uint32_t)) {
        void ***table; unsigned size;
        const struct Callbacks *callbacks = exported(1);
        if (callbacks->size != sizeof *callbacks || callbacks->get(7, &table, &size)) return 0;
        if (!callbacks->get(1, &table, &size) || size != 16) return 0;
        *table[2] = mark; *table[5] = start; *table[7] = end;
        return 1;
      }`,
    );
    expect(output(profiler)).toBe(
      'start größe\nnamed\nstart second\nend 1\nmark between\nend 2\ntrue\n',
    );
  });
});
