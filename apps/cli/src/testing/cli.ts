import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const root = resolve(__dirname, '../../../..');

export const bin = join(root, 'bin/warpline.js');
export const models = process.env.WARPLINE_MODELS ?? join(root, '../shared/models');
export const backend = process.env.WARPLINE_TEST_BACKEND === 'cuda' ? 'cuda' : 'sim';
export const onBackend = ['--backend', backend];

/** Variables under which there is no driver, even on a machine that has one. */
export const noDriver = { WARPLINE_LIBCUDA: '/nowhere/libcuda.so.1' };

/** `describe`, or a skip that gives the reason. */
export function describeIf(present: boolean, needs: string) {
  return (title: string, body: () => void) =>
    present ? describe(title, body) : describe.skip(`${title} (needs ${needs})`, body);
}

export const describeWithModels = describeIf(
  fs.existsSync(join(models, 'expected.json')),
  'the reference models: set WARPLINE_MODELS',
);

// Asked of another process, so that this one loads no native library.
const nvrtcProbe = ['-e', "require('@warpline/cuda-core').findNvrtc()"];
export const describeWithNvrtc = describeIf(
  spawnSync(process.execPath, nvrtcProbe, { cwd: root, env: process.env }).status === 0,
  'NVRTC: set CUDA_HOME',
);

export const describeOnTerminal = describeIf(
  spawnSync('script', ['--version']).status === 0,
  "util-linux's script",
);

/** A folder for one test file, in which the command runs. */
export const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'warpline-cli-')));
afterAll(() => fs.rmSync(folder, { recursive: true }));

export const write = (name, content) => fs.writeFileSync(join(folder, name), content);
export const read = (name) => fs.readFileSync(join(folder, name));

/** Starts a program in the folder. `ended` gives its status and all that it printed. */
export function start(program, args, variables = {}) {
  const env = { ...process.env, XDG_CACHE_HOME: join(folder, '.cache'), ...variables };
  const child = spawn(program, args, { cwd: folder, env, timeout: 55_000, killSignal: 'SIGKILL' });
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => (printed[name] += text));
  }
  return { child, ended: once(child, 'close').then(([status]) => ({ status, ...printed })) };
}

/** Runs the built command to its end. */
export function warpline(args, variables = {}) {
  return start(process.execPath, [bin, ...args], variables).ended;
}

/** Starts the command on a pseudo-terminal, where stdout and stderr are one. */
export function startOnTerminal(args) {
  const quoted = [process.execPath, bin, ...args].map((arg) => `'${arg.replaceAll("'", "'\\''")}'`);
  const command = `stty cols 100; exec ${quoted.join(' ')}`;
  return start('script', ['-qefc', command, '/dev/null'], { SHELL: '/bin/sh' });
}

/** Runs a command that must succeed quietly, and gives its `--json` document. */
export async function report(args, variables = {}) {
  const { status, stdout, stderr } = await warpline([...args, '--json'], variables);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return JSON.parse(stdout);
}

/** Runs a command that must fail in one or two lines with no stack trace, and gives those. */
export async function refusal(expectedStatus, args, variables = {}) {
  const { status, stdout, stderr } = await warpline(args, variables);
  expect({ status, stdout, stderr }).toEqual({
    status: expectedStatus,
    stdout: '',
    stderr: expect.stringMatching(/^warpline: .+\n(.+\n)?$/),
  });
  expect(stderr).not.toMatch(/^\s+at /m);
  return stderr;
}

/** Writes a safetensors file of byte tensors. A number stands for that many zeros, left sparse. */
export function writeModel(name, tensors: Record<string, Uint8Array | number>, metadata?) {
  let end = 0;
  const entries = Object.entries(tensors).map(([tensor, data]) => {
    const bytes = typeof data === 'number' ? data : data.length;
    return [tensor, { dtype: 'U8', shape: [bytes], data_offsets: [end, (end += bytes)] }] as const;
  });
  const json = JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(entries) });
  const header = Buffer.concat([Buffer.alloc(8), Buffer.from(json)]);
  header.writeBigUInt64LE(BigInt(header.length - 8));

  const fd = fs.openSync(join(folder, name), 'w');
  fs.writeSync(fd, header);
  fs.ftruncateSync(fd, header.length + end);
  for (const [tensor, { data_offsets }] of entries) {
    const data = tensors[tensor];
    if (typeof data === 'number') continue;
    fs.writeSync(fd, data, 0, data.length, header.length + data_offsets[0]);
  }
  fs.closeSync(fd);
  return name;
}
