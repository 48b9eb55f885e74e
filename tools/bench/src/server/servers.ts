import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';

/** A server in a process of its own. */
export interface Server extends AsyncDisposable {
  readonly url: string;
  /** `false` gives each request a connection of its own. */
  readonly agent?: false;
}

/** The names under which Warpline serves copies of the model. */
export const NAMES = ['a', 'b', 'c'];

/** Starts a server on a free port of the loopback address, and waits until it is healthy. */
export async function startServer(
  program: string,
  args: readonly (string | number)[],
): Promise<Server> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await new Promise((resolve) => probe.close(resolve));

  const child = spawn(program, [...args, '--port', port].map(String), {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  let log = '';
  child.stderr.on('data', (text) => (log = `${log}${text}`.slice(-2000)));
  const closed = once(child, 'close').finally(() => process.off('exit', kill));
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
    if (await Promise.race([closed, setTimeout(20)])) throw new Error(`${program} ended:\n${log}`);
  }
  return { url, [Symbol.asyncDispose]: async () => void (kill(), await closed) };
}

/** Serves a model under each of {@link NAMES}, in a budget of so many times its size. */
export async function startWarpline(model: string, room: number, flags: string[]): Promise<Server> {
  const folder = mkdtempSync(join(tmpdir(), 'warpline-bench-'));
  process.once('exit', () => rmSync(folder, { recursive: true }));
  for (const name of NAMES) symlinkSync(resolve(model), join(folder, `${name}.gguf`));
  const template = join(folder, 'chat.jinja');
  writeFileSync(template, '{{ messages[0].content }}');
  const budget = Math.ceil(statSync(model).size * room);
  const bin = resolve(__dirname, '../../../../bin/warpline.js');
  const args = [folder, '--budget', budget, '--chat-template', template, ...flags];
  return startServer(process.execPath, [bin, 'serve', ...args]);
}
