import { bin, noDriver, refusal, start, warpline, writeModel } from './testing/cli';

const model = writeModel('model.safetensors', { a: 4 });

it('gives help and its version on stdout', async () => {
  const [help, version] = await Promise.all([warpline(['--help']), warpline(['--version'])]);
  expect(help).toMatchObject({ status: 0, stdout: expect.stringContaining('load [options]') });
  expect(version).toMatchObject({ status: 0, stdout: `${require('../package.json').version}\n` });
});

it('shows the commands and exits 2 when given none', async () => {
  expect(await warpline([])).toMatchObject({ status: 2, stderr: expect.stringMatching(/inspect/) });
});

it.each([
  [['lod'], /unknown command 'lod'\n.*load/],
  [['inspect'], /missing required argument/],
  [['inspect', model, model], /too many arguments/],
  [['load', model, '--backend', 'metal'], /cuda, sim/],
  [['load', model, '--budget', 'lots'], /20GB/],
  [['load', model, '--sim-devices', '2'], /needs --backend sim/],
  [['load', model, '--dry-run', '--verify'], /cannot be used with/],
])('exits 2 for %j', async (args, message) => {
  expect(await refusal(2, args)).toMatch(message);
});

it('exits 3 with no driver, whatever WARPLINE_BACKEND says, and offers the simulator', async () => {
  const message = await refusal(3, ['load', model], { ...noDriver, WARPLINE_BACKEND: 'sim' });
  expect(message).toContain(noDriver.WARPLINE_LIBCUDA);
  expect(message).toContain('--backend sim');
});

it.each([
  [['inspect', 'absent.gguf'], 1, { code: 'FILE_NOT_FOUND', path: 'absent.gguf' }],
  [['inspect'], 2, { code: 'USAGE' }],
  [['load', model], 3, { code: 'NO_DRIVER', tried: [{ path: noDriver.WARPLINE_LIBCUDA }] }],
])('describes the failure of %j in the JSON document too', async (args, status, error) => {
  const run = await warpline([...args, '--json'], noDriver);
  expect(run).toMatchObject({ status, stderr: expect.stringMatching(/^warpline: /) });
  expect(JSON.parse(run.stdout)).toMatchObject({ error });
});

it('ends quietly when its reader goes away', async () => {
  const tensors = Object.fromEntries(Array.from({ length: 20_000 }, (_, i) => [`tensor.${i}`, 1]));
  const { child, ended } = start(process.execPath, [bin, 'inspect', writeModel('long', tensors)]);
  child.stdout.once('data', () => child.stdout.destroy());
  const { status, stdout, stderr } = await ended;
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).not.toContain('tensor.19999');
});

it('fails when its output cannot be written', async () => {
  const args = ['-c', '"$@" >/dev/full', 'sh', process.execPath, bin, 'inspect', model];
  expect(await start('sh', args).ended).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^warpline: .*ENOSPC.*\n$/),
  });
});
