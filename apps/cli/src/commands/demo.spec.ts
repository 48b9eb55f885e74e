import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { backend, folder, noDriver, onBackend, refusal, report, warpline } from '../testing/cli';

it('loads half of a model, verifies it, and leaves no file behind', async () => {
  const TMPDIR = join(folder, 'temporary');
  mkdirSync(TMPDIR);
  const bytes = 8 * 128 * 128 * 2;
  expect(await report(['demo', ...onBackend], { TMPDIR })).toMatchObject({
    backend,
    bytes,
    bytesRead: bytes,
    verified: true,
  });
  expect(readdirSync(TMPDIR)).toEqual([]);
});

it('uses the simulator where there is no GPU, and says so', async () => {
  expect(await warpline(['demo'], noDriver)).toEqual({
    status: 0,
    stdout: expect.stringMatching(
      /^No usable GPU was found. Using the simulator.*@{20}.*Drew.*Verified/s,
    ),
    stderr: '',
  });
});

it('does not fall back when the GPU was asked for', async () => {
  expect(await refusal(3, ['demo', '--backend', 'cuda'], noDriver)).toContain('--backend sim');
});

(backend === 'cuda' ? it : it.skip)('prefers the GPU (needs a GPU)', async () => {
  expect(await report(['demo'], { WARPLINE_BACKEND: 'sim' })).toMatchObject({ backend: 'cuda' });
});
