import { statSync } from 'node:fs';
import { join } from 'node:path';
import { folder, read, start, write } from './testing/cli';

const CACHE = '.cache/warpline/code/test';
const program = `require(${JSON.stringify(require.resolve('../dist/code-cache'))}).useCodeCache('test');
  const { value, later } = require('./first.js');
  require('./importer.js').then(({ sep }) => console.log(later(), value, sep));`;
const run = async (variables = {}) => {
  const env = { WARPLINE_CACHE_DIR: '', ...variables };
  const { status, stdout, stderr } = await start(process.execPath, ['-e', program], env).ended;
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return stdout.trim();
};
const written = () => statSync(join(folder, CACHE)).ino;

it('uses the code of its last run, unless the source or the cache has changed', async () => {
  write('first.js', `exports.value = 'a'; exports.later = () => require('./second.js');`);
  write('second.js', `module.exports = 'one';`);
  write('importer.js', `module.exports = import('node:path');`);
  expect(await run()).toBe('one a /');
  const first = written();
  expect([await run(), written()]).toEqual(['one a /', first]);

  write('second.js', `module.exports = 'two';`);
  expect(await run()).toBe('two a /');
  expect(written()).not.toBe(first);

  const damaged = read(CACHE);
  write(CACHE, damaged.fill(0xff, damaged.length - 100));
  expect(await run()).toBe('two a /');
  expect(await run({ XDG_CACHE_HOME: join(folder, 'first.js') })).toBe('two a /');
});
