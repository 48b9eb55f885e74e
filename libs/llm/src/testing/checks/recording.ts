import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const library = resolve(__dirname, '../../..');
const python =
  process.env.WARPLINE_PYTHON ?? resolve(library, '../../.toolchain/python/bin/python');

const folder = mkdtempSync(join(tmpdir(), 'warpline-reference-'));
afterAll(() => rmSync(folder, { recursive: true }));

/** A file that the recording names. */
export const pathOf = (name: string) => resolve(folder, name);

export const floatsIn = (name: string) =>
  new Float32Array(new Uint8Array(readFileSync(pathOf(name))).buffer);

/** Runs one part of reference/record.py. */
export function record(part: string) {
  execFileSync(python, ['-B', join(library, 'reference/record.py'), folder, part], {
    env: process.env,
  });
  return JSON.parse(readFileSync(pathOf('recorded.json'), 'utf8'));
}
