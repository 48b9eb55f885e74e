import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

/** A suite that is skipped, with the reason in its title, when something is missing. */
export function describeGiven(missing: string | undefined, title: string, body: () => void): void {
  if (missing) describe.skip(`${title} (skipped: needs ${missing})`, body);
  else describe(title, body);
}

export const missingCompiler =
  spawnSync('cc', ['--version']).status === 0 ? undefined : 'a C compiler';

/** Gives each test an empty folder, and its own copy of the environment. */
export function useSandbox() {
  const environment = process.env;
  let folder = '';
  beforeEach(() => {
    folder = realpathSync(mkdtempSync(join(tmpdir(), 'warpline-test-')));
    process.env = { ...environment };
  });
  afterEach(() => {
    process.env = environment;
    rmSync(folder, { recursive: true, force: true });
  });
  const path = (name = '') => join(folder, name);
  const write = (name: string, text = '') => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), text);
    return path(name);
  };
  /** Builds a shared library from C. */
  const build = (name: string, source: string) => {
    const args = ['-shared', '-fPIC', '-x', 'c', '-', '-o', write(name)];
    execFileSync('cc', args, { input: `#include <stdint.h>\n#include <string.h>\n${source}` });
    return path(name);
  };
  return { path, write, build };
}

/** What `work` throws. */
export function thrownBy(work: () => unknown): any {
  try {
    work();
  } catch (error) {
    return error;
  }
  throw new Error('Nothing was thrown');
}
