// Compares the example's vectors with sentence-transformers'. Usage: node check.cjs [seeded]
const { execFileSync } = require('node:child_process');
const { mkdtempSync, rmSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { arrays } = require('@warpline/array');
const { openCuda } = require('@warpline/cuda-core');
const { downloadModel } = require('@warpline/model-cache');
const { Embedder, loadTokenizer } = require('../../dist/embedder');
const { Encoder } = require('../../dist/encoder');

const python =
  process.env.WARPLINE_PYTHON ?? join(__dirname, '../../../../.toolchain/python/bin/python');
const backend = process.env.WARPLINE_TEST_BACKEND ?? 'sim';
const weights = process.argv[2] === 'seeded' ? 'seeded' : 'trained';
const texts = ['Cats purr.', 'Où est le café, naïve GPU?'];
// Too long for the simulator, and longer than the model reads.
if (backend === 'cuda') texts.push('The quick brown fox jumps over the lazy dog. '.repeat(40), '');

async function main(scratch) {
  const folder =
    weights === 'seeded'
      ? scratch
      : await downloadModel('hf:sentence-transformers/all-MiniLM-L6-v2');
  const args = [join(__dirname, 'reference.py'), folder, weights, ...texts];
  const wanted = JSON.parse(execFileSync(python, args, { encoding: 'utf8' }));
  const ctx = openCuda({ backend }).device(0).primaryContext();
  for (const dtype of ['float32', 'float16']) {
    const encoder = await Encoder.load(arrays(ctx), folder, dtype);
    const embedder = new Embedder(encoder, await loadTokenizer(folder));
    const vectors = await (await embedder.embed(texts)).toArray();
    vectors.push(await (await embedder.embedOne(texts[0])).toArray());
    const cosines = vectors.map((vector, i) =>
      vector.reduce((sum, x, at) => sum + x * (wanted[i] ?? wanted[0])[at], 0),
    );
    console.log(
      `${backend}, ${weights} weights, ${dtype}: cosines`,
      ...cosines.map((x) => x.toFixed(6)),
    );
    if (!cosines.every((cosine) => Math.abs(1 - cosine) <= 0.001)) process.exitCode = 1;
    embedder[Symbol.dispose]();
    encoder[Symbol.dispose]();
  }
  ctx.dispose();
}

const scratch = mkdtempSync(join(tmpdir(), 'warpline-search-'));
main(scratch).finally(() => rmSync(scratch, { recursive: true }));
