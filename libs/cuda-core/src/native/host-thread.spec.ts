import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { inProcess } from '../testing/rig';
import { addressOf } from './host-memory';
import { HostThread, ROOM, SIG_SETMASK, UCONTEXT } from './host-thread';
import { bindProcessFunction, hasGlibc } from './libc';

const headers = join(process.execPath, '../../include/node');
const usable = hasGlibc() && existsSync(headers) && spawnSync('cc', ['--version']).status === 0;

(usable ? it : it.skip)(
  "lays out C types as the compiler does (needs glibc, cc and Node's headers)",
  () => {
    const facts = [
      `SIG_SETMASK == ${SIG_SETMASK}`,
      'offsetof(uv_buf_t, base) == 0 && offsetof(uv_buf_t, len) == 8',
      ...Object.entries(ROOM).map(([type, bytes]) => `sizeof(${type}) <= ${bytes}`),
      ...Object.entries(UCONTEXT).map(([name, at]) => `offsetof(ucontext_t, ${name}) == ${at}`),
    ];
    const input = [
      ...['semaphore', 'signal', 'stddef', 'ucontext', 'uv'].map((name) => `#include <${name}.h>`),
      ...facts.map((fact) => `_Static_assert(${fact}, "${fact}");`),
    ].join('\n');
    const options = { input, encoding: 'utf8' } as const;
    const { status, stderr } = spawnSync(
      'cc',
      ['-fsyntax-only', '-I', headers, '-xc', '-'],
      options,
    );
    expect([status, stderr]).toEqual([0, '']);
  },
);

(hasGlibc() ? it : it.skip)(
  'waits through signals and forks, and ends when idle (needs glibc)',
  () => {
    const result = inProcess(`
    const fs = require('node:fs');
    require(${JSON.stringify(join(__dirname, '../../dist/transfer/tuning'))}).tuning.idleMs = 2000;
    const threads = () => fs.readdirSync('/proc/self/task');
    const ctx = w.openCuda().device(0).primaryContext();
    const array = ctx.alloc(w.u8, 5e6);
    const roundTrip = async (value) => {
      await array.upload(new Uint8Array(5e6).fill(value));
      return (await array.download()).at(-1);
    };
    await fs.promises.stat('.');
    const before = threads();
    const values = [await roundTrip(1)];
    const started = threads().filter((id) => !before.includes(id));
    process.on('SIGUSR2', () => undefined);
    for (const id of started) process.kill(Number(id), 'SIGUSR2');
    require('node:child_process').execFileSync('true');
    values.push(await roundTrip(2));
    while (threads().length > before.length) await new Promise((resolve) => setTimeout(resolve, 50));
    values.push(await roundTrip(3));
    ctx.dispose();
    return [started.length > 0, values];`);
    expect(result).toEqual([true, [1, 2, 3]]);
  },
);

(hasGlibc() ? it : it.skip)(
  'uses a stack for the one call that was given it (needs glibc)',
  async () => {
    const thread = HostThread.start();
    const ended = async () => {
      while (!thread.collect()) await nextTurn();
    };
    const stack = Buffer.alloc(64 * 1024);
    const getpid = bindProcessFunction('dlsym', 'uintptr_t', ['uintptr_t', 'str'])(0, 'getpid');
    thread.call(getpid, [], { address: addressOf(stack), bytes: stack.length });
    await ended();
    const usedThen = stack.some(Boolean);
    stack.fill(0);
    for (let i = 0; i < 4; i++) {
      thread.advise(0, 0, 0);
      await ended();
    }
    while (!thread.stop()) await nextTurn();
    expect([usedThen, stack.some(Boolean)]).toEqual([true, false]);
  },
);
