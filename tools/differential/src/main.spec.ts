import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { brotliCompressSync, brotliDecompressSync } from 'node:zlib';

const folder = mkdtempSync(join(tmpdir(), 'warpline-differential-'));
afterAll(() => rmSync(folder, { recursive: true }));

const differential = (...args: string[]) =>
  spawnSync(process.execPath, [join(__dirname, '../dist/main.js'), ...args, '--jobs', '1'], {
    encoding: 'utf8',
  });

test('a recording replays, and one changed bit in it fails with the instruction named', () => {
  const rehearsal = ['--backend', 'sim', '--no-nvrtc', '--family', 'cluster'];
  expect(differential('run', ...rehearsal, '--record', folder).status).toBe(0);
  expect(differential('replay', '--fixtures', folder).status).toBe(0);

  const file = join(folder, 'cluster.br');
  const recording = brotliDecompressSync(readFileSync(file));
  recording[recording.length - 1] ^= 1;
  writeFileSync(file, brotliCompressSync(recording));
  const { status, stdout } = differential('replay', '--fixtures', folder);
  expect(stdout).toContain('[cluster] mapa.u64: 1 of its values differ');
  expect(status).toBe(1);
});

test('a pattern that matches no case is a failure', () => {
  expect(differential('replay', '--family', 'nothing')).toMatchObject({
    status: 1,
    stderr: 'No case matches.\n',
  });
});
