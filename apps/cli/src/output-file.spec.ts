import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { assertWritable, writeOutputs } from './output-file';
import { folder, read, start, write } from './testing/cli';

const at = (name) => join(folder, name);
const drafts = () => fs.readdirSync(folder).filter((name) => name.startsWith('.warpline-'));

it('changes no file when a later one fails part of the way', async () => {
  write('a', 'old');
  write('b', 'old');
  async function* failing() {
    yield Buffer.from('n');
    throw new Error('lost the device');
  }
  const outputs = [
    { path: at('a'), content: 'new' },
    { path: at('b'), content: failing() },
  ];
  await expect(writeOutputs(outputs)).rejects.toThrow('lost the device');
  expect([`${read('a')}`, `${read('b')}`, drafts()]).toEqual(['old', 'old', []]);
});

it.each(['SIGINT', 'SIGTERM'])(
  'keeps the old file and leaves no draft after %s',
  async (signal) => {
    write('kept', 'old');
    const script = `
    async function* interrupted() {
      yield Buffer.from('n');
      process.kill(process.pid, '${signal}');
      await new Promise((resolve) => setTimeout(resolve, 50_000));
    }
    require(process.argv[1]).writeOutputs([{ path: 'kept', content: interrupted() }]);`;
    const { child, ended } = start(process.execPath, [
      ...['-e', script],
      join(__dirname, '../dist/output-file.js'),
    ]);
    await ended;
    expect([child.signalCode, `${read('kept')}`, drafts()]).toEqual([signal, 'old', []]);
  },
);

it('writes through links and into pipes, and keeps the mode', async () => {
  write('real', 'old');
  fs.chmodSync(at('real'), 0o660);
  fs.symlinkSync('real', at('link'));
  fs.symlinkSync('later', at('dangling'));
  execFileSync('mkfifo', [at('pipe')]);
  const piped = fs.promises.readFile(at('pipe'), 'utf8');
  const paths = ['link', 'dangling', 'pipe'].map(at);
  await writeOutputs(paths.map((path) => ({ path, content: 'new' })));
  expect([`${read('real')}`, `${read('later')}`]).toEqual(['new', 'new']);
  expect(fs.statSync(at('real')).mode & 0o777).toBe(0o660);
  expect(await piped).toBe('new');
});

it('refuses a folder, and a file in no folder', async () => {
  await expect(assertWritable(folder)).rejects.toThrow('is a folder');
  await expect(assertWritable(at('none/out'))).rejects.toMatchObject({ code: 'ENOENT' });
});
