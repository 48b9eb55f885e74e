import { execFile } from 'node:child_process';
import { copyFileSync, readdirSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { promisify } from 'node:util';
import { useSandbox } from '../native/testing/prerequisites';
import { chooseNvrtc } from './nvrtc-library';
import { describeWithNvrtc, storedBy, storing } from './testing/nvrtc-suite';

const sandbox = useSandbox();

/** Bundles a program that has `report()`, which compiles and prints the result or the error. */
function bundle(body: string, source = storing(9)): string {
  const contents = `
    const report = () => require('../index').compile(${JSON.stringify(source)})
      .catch(({ code, message }) => ({ code, message }))
      .then((result) => console.log(JSON.stringify(result)));
    ${body}`;
  const outfile = sandbox.path('program.js');
  require('esbuild').buildSync({
    stdin: { contents, resolveDir: __dirname },
    outfile,
    bundle: true,
    minify: true,
    keepNames: true,
    platform: 'node',
    external: ['koffi'],
  });
  return outfile;
}

/** It resolves only if the program exits by itself. */
async function run(program: string, variables = {}) {
  const NODE_PATH = dirname(dirname(require.resolve('koffi')));
  const env = {
    ...process.env,
    NODE_PATH,
    WARPLINE_CACHE_DIR: sandbox.path('cache'),
    ...variables,
  };
  return JSON.parse((await promisify(execFile)(process.execPath, [program], { env })).stdout);
}

describeWithNvrtc(
  'compile, in a bundled program',
  () => {
    it('works in an ES module, which has no require', async () => {
      const outfile = sandbox.path('program.mjs');
      const contents = `
        import { openCuda } from '../../dist';
        const ctx = openCuda({ backend: 'sim' }).device(0).primaryContext();
        const out = await ctx.upload(new Int32Array(1));
        (await ctx.compile(${JSON.stringify(storing(9))})).kernel('store').launch({ grid: 1, block: 1 }, out);
        console.log(String(await out.download()));`;
      const stdin = { contents, resolveDir: __dirname };
      const options = { bundle: true, format: 'esm', platform: 'node', external: ['koffi'] };
      require('esbuild').buildSync({ stdin, outfile, ...options });
      expect(await run(outfile)).toBe(9);
    });

    it('works in a worker thread, after other code has fixed the settings of koffi', async () => {
      const program = bundle(`
      const { Worker, isMainThread } = require('node:worker_threads');
      if (isMainThread) new Worker(__filename); else require('koffi').load(null), report();`);
      expect(storedBy(await run(program))).toBe(9);
    });

    it('shares one cache between processes that run at once', async () => {
      const program = bundle('report();');
      const results = await Promise.all([1, 2].map(() => run(program)));
      expect(results.map(storedBy)).toEqual([9, 9]);
      expect(await run(program)).toMatchObject({ cached: true, ptx: results[0].ptx });
      expect(readdirSync(sandbox.path('cache/nvrtc'), { recursive: true })).toHaveLength(2);
    });

    it("finds NVRTC and its built-ins in a Python environment's package", async () => {
      const { path, builtins = '', major } = chooseNvrtc();
      const folder = 'venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib';
      const copy = sandbox.write(`${folder}/libnvrtc.so.${major}`);
      copyFileSync(path, copy);
      copyFileSync(builtins, sandbox.path(`${folder}/${basename(builtins)}`));
      const unset = { WARPLINE_LIBNVRTC: '', CUDA_HOME: '', CUDA_PATH: '', CONDA_PREFIX: '' };
      const program = bundle(`
      const { compile, findNvrtc } = require('../index');
      compile(${JSON.stringify(storing(8))}).then(({ ptx }) => console.log(JSON.stringify({ ptx, ...findNvrtc() })));`);
      const result = await run(program, { ...unset, VIRTUAL_ENV: sandbox.path('venv') });
      expect([result.path, storedBy(result)]).toEqual([copy, 8]);
    });

    it('says what it tried when the override is wrong', async () => {
      const missing = sandbox.path('none.so');
      expect(await run(bundle('report();'), { WARPLINE_LIBNVRTC: missing })).toEqual({
        code: 'NO_NVRTC',
        message: expect.stringContaining(`${missing} (not found)`),
      });
    });
  },
  'esbuild',
);
