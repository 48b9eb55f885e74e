import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ptr, u32, u64 } from '../..';
import { codeOf, one, onGpu, useRig } from '../../testing/rig';

const rig = useRig();

function build(kind: string) {
  const folder = mkdtempSync(join(tmpdir(), 'warpline-'));
  const source = join(__dirname, '../../testing/kernels/basics.cu');
  try {
    execFileSync('nvcc', [`--${kind}`, '-arch=native', source, '-o', join(folder, kind)]);
    return readFileSync(join(folder, kind));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

(onGpu ? it : it.skip).each(['cubin', 'fatbin'])(
  'runs a %s from nvcc (needs a GPU)',
  async (kind) => {
    const image = build(kind);
    using module = rig.ctx.loadModule(image);
    using value = rig.ctx.zeros(u32, 1);
    module.kernel('append', [ptr(u32), u32]).launch(one, value, 4);
    expect((await value.download())[0]).toBe(4);
    expect(codeOf(() => module.kernel('append', [ptr(u32), u64]))).toBe('SIGNATURE_MISMATCH');
    expect(() => rig.ctx.loadModule(image.subarray(0, image.length - 100))).toThrow(/truncated/);
  },
);
