import { createHash, randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import * as cli from '../testing/cli';

const { backend, models, onBackend, refusal, report, warpline, writeModel } = cli;
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const namesIn = ({ tensors }) => tensors.map(({ name }) => name);

const weights = Object.fromEntries(
  [0, 1, 2, 3].flatMap((layer) => ['k', 'q'].map((w) => [`blk.${layer}.${w}`, randomBytes(1024)])),
);
const model = writeModel('four layers é.safetensors', weights);
const load = (...flags) => ['load', model, ...flags];
const twoDevices = ['--backend', 'sim', '--sim-devices', '2', '--devices', '0,1'];

describe('selection', () => {
  it.each([
    [['--tensors', 'blk.1.*', '--tensors', 'blk.3.q'], 'blk.1.k blk.1.q blk.3.q'],
    [['--layers', '2-3', '--tensors', '*.k'], 'blk.2.k blk.3.k'],
  ])('takes %j', async (flags, names) => {
    expect(namesIn(await report(load(...flags, ...onBackend))).join(' ')).toBe(names);
  });

  it('reads only what it loads', async () => {
    const loaded = await report(load('--layers', '1', ...onBackend));
    expect(loaded).toMatchObject({ backend, bytes: 2048, bytesRead: 2048, verified: false });
    expect(loaded.seconds).toBeGreaterThan(0);
    expect(loaded.tensors[0]).not.toHaveProperty('sha256');
  });

  it('refuses a pattern that matches nothing', async () => {
    expect(await refusal(1, load('--tensors', 'ffn*', ...onBackend))).toContain('ffn*');
  });
});

describe('placement', () => {
  it('balances whole layers over the devices', async () => {
    const { tensors } = await report(load(...twoDevices, '--verify', '--sha256'));
    expect(tensors).toMatchObject(
      Object.entries(weights).map(([name, bytes], index) => {
        return { name, device: index < 4 ? 0 : 1, sha256: sha256(bytes) };
      }),
    );
  });

  it('fills each device in turn when asked, and may leave one empty', async () => {
    const { devices } = await report(load(...twoDevices, '--placement', 'fill', '--verify'));
    expect(devices.map(({ layers }) => layers)).toEqual([[0, 1, 2, 3], []]);
  });

  it('draws a bar for each device in a dry run, and reads nothing', async () => {
    const flags = load(...twoDevices, '--budget', '8KiB', '--dry-run');
    expect((await warpline(flags)).stdout.split('\n')).toEqual([
      'Placement on the simulator (backend sim):',
      'device 0  ████████████░░░░░░░░░░░░  4.1 kB of 8.19 kB  4 tensors  layers 0-1',
      'device 1  ████████████░░░░░░░░░░░░  4.1 kB of 8.19 kB  4 tensors  layers 2-3',
      '',
    ]);
    expect(await report(flags)).toMatchObject({ bytes: 8192, bytesRead: 0, unplaced: [] });
  });

  it('loads what fits its budget exactly, and nothing when one byte is lacking', async () => {
    expect(await report(load('--budget', '8192', ...onBackend))).toMatchObject({ bytes: 8192 });
    const { status, stdout, stderr } = await warpline(
      load('--budget=8191', '--json', ...onBackend),
    );
    expect(status).toBe(1);
    expect(stderr).toMatch(/needs 8192 bytes.* 8191 are free/);
    expect(JSON.parse(stdout)).toMatchObject({
      bytesRead: 0,
      unplaced: [{ name: 'blk.3.k' }, { name: 'blk.3.q' }],
    });
  });

  it('exits 3 for a device that is not there', async () => {
    expect(await refusal(3, load('--devices', '0,99', ...onBackend))).toContain('no device 99');
  });
});

it('hashes tensors that are empty, odd in size, or longer than one read-back', async () => {
  const tensors = { empty: Buffer.alloc(0), odd: randomBytes(3), long: randomBytes(2 ** 24 + 5) };
  const loaded = await report(['load', writeModel('sizes', tensors), '--sha256', ...onBackend]);
  expect(loaded.tensors).toMatchObject(
    Object.entries(tensors).map(([name, bytes]) => ({ name, sha256: sha256(bytes) })),
  );
});

cli.describeOnTerminal('on a terminal', () => {
  it('shows a bar, then the result', async () => {
    const { status, stdout } = await cli.startOnTerminal(load(...onBackend)).ended;
    expect(status).toBe(0);
    expect(stdout).toMatch(/Loading ░+ 0% +0 B of 8.19 kB.*Loaded 8 tensors/s);
  });

  it('stops at Ctrl-C', async () => {
    const large = writeModel('large', { zeros: 2 ** 31 });
    const { child, ended } = cli.startOnTerminal(['load', large, '--sha256', ...onBackend]);
    child.stdout.once('data', () => child.stdin.write('\x03'));
    const { status, stdout } = await ended;
    expect(status).toBe(130);
    expect(stdout).toMatch(/Loading.*warpline: Interrupted\r\n$/s);
  });
});

cli.describeWithModels('the reference models', () => {
  const path = join(models, 'expected.json');
  const expected = existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : { 'each file': [] };
  const files = Object.keys(expected).filter((file) => !/-be-|-0000[^2]-of-/.test(file));

  it.each([[[]], [['--dry-run']]])('refuses a big-endian model with %j', async (flags) => {
    const command = ['load', join(models, 'test-be-v3.gguf'), ...flags, ...onBackend];
    expect(await refusal(1, command)).toContain('big-endian');
  });

  it.concurrent.each(files)('%s has the expected tensors and hashes', async (file) => {
    const inspected = await report(['inspect', join(models, file)]);
    const loaded = await report(['load', join(models, file), '--verify', '--sha256', ...onBackend]);
    expect(loaded).toMatchObject({ backend, verified: true });
    for (const { address } of loaded.tensors) expect(address).toMatch(/^0x([0-9a-f]+0)?0$/);

    // Any part of a split opens the whole model, so each part is held to its own list.
    const parts = inspected.files.map((part) => relative(models, part.path));
    expect(parts).toContain(file);
    const hashes = new Map(loaded.tensors.map(({ name, sha256 }) => [name, sha256]));
    const found = inspected.tensors.map(({ name, dtype, shape, fileOffset, bytes }) => {
      return { name, dtype, shape, fileOffset, bytes, sha256: hashes.get(name) };
    });
    const byName = (a, b) => a.name.localeCompare(b.name);
    expect(found.sort(byName)).toEqual(parts.flatMap((part) => expected[part]).sort(byName));
  });
});
