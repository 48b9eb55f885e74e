// Each entry point offers the same names to `require` and to `import`, and loads nothing native.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

for (const name of process.argv.slice(2)) {
  const imported = await import(name);
  for (const [key, value] of Object.entries(require(name))) {
    assert.equal(imported[key], value, `${name} does not offer ${key} to import`);
  }
}
const addons = Object.keys(require.cache).filter((file) => file.endsWith('.node'));
assert.deepEqual(addons, []);
