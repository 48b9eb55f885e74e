import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { type Context, openCuda, ptr, u32 } from '..';
import { simulatedDriver } from '.';

/** Thread t copies word `2t + parity`, plus one. */
const ptxIn = (file: string) => `.version 8.0\n.target sm_70\n.address_size 64\n.file 1 "${file}"
  .visible .entry step(.param .u64 to, .param .u64 from, .param .u32 parity) {
    .reg .b32 %i, %v; .reg .b64 %to, %from; mov.u32 %i, %tid.x; ld.param.u32 %v, [parity];
    mad.lo.u32 %i, %i, 2, %v; ld.param.u64 %to, [to]; ld.param.u64 %from, [from];
    mad.wide.u32 %to, %i, 4, %to; mad.wide.u32 %from, %i, 4, %from;
    .loc 1 7 1
    ld.global.u32 %v, [%from]; add.u32 %v, %v, 1; st.global.u32 [%to], %v; ret;
  }`;

let ctx: Context;
afterEach(() => ctx?.dispose());

async function setUp(file = 'step.cu') {
  ctx = openCuda({ driver: simulatedDriver() }).device(0).primaryContext();
  const kernel = ctx.loadModule(ptxIn(file)).kernel('step', [ptr(u32), ptr(u32), u32]);
  const [a, b, c] = [0, 1, 2].map(() => ctx.zeros(u32, 64));
  await ctx.synchronize();
  const step = (stream, to, from, parity = 0) =>
    kernel.launch({ grid: 1, block: 32, stream }, to, from, parity);
  return { kernel, step, a, b, c, one: ctx.createStream(), two: ctx.createStream() };
}

type Program = (parts: Awaited<ReturnType<typeof setUp>>) => unknown;

async function faultOf(program: Program, file?: string) {
  await program(await setUp(file));
  return ctx.synchronize().then(
    () => undefined,
    (error) => error,
  );
}

describe('between streams', () => {
  test.each<[string, Program]>([
    [
      'a read of what another kernel writes',
      ({ step, a, b, c, one, two }) => (step(one, b, a), step(two, c, b)),
    ],
    [
      'a fill of what a kernel reads',
      ({ step, a, b, one, two }) => (a.fill(3, { stream: one }), step(two, b, a)),
    ],
    [
      "work on either side of a kernel's first lookup, which blocks only while loading is lazy",
      ({ step, a, b, c, one, two }) => {
        step(one, b, a);
        ctx.loadModule(ptxIn('other.cu')).functionHandle('step');
        step(two, c, b);
      },
    ],
    [
      'a copy of what a kernel writes',
      ({ step, a, b, c, one, two }) => (c.copyFrom(b, { stream: one }), step(two, b, a)),
    ],
    [
      'a kernel that writes under a copy',
      ({ step, a, b, c, one, two }) => (step(one, b, a), c.copyFrom(b, { stream: two })),
    ],
    [
      'an event that was recorded too early',
      ({ step, a, b, c, one, two }) => {
        const early = ctx.createEvent();
        early.record({ stream: one });
        step(one, b, a);
        two.wait(early);
        step(two, c, b);
      },
    ],
    [
      'branches of a graph',
      ({ step, a, b, c, one, two }) =>
        one
          .capture(() => {
            two.wait(one);
            step(one, b, a);
            step(two, c, b);
            one.wait(two);
          })
          .replay(),
    ],
  ])('reports %s', async (_, program) => {
    const error = await faultOf(program);
    expect(error?.report.details.kind).toBe('race');
    expect(error.message).toMatch(/(read|wrote) it on another stream/);
  });

  test.each<[string, Program]>([
    ['two readers', ({ step, a, b, c, one, two }) => (step(one, b, a), step(two, c, a))],
    ['interleaved words', ({ step, a, one, two }) => (step(one, a, a, 0), step(two, a, a, 1))],
    [
      'a wait through a third stream',
      ({ step, a, b, c, one, two }) => {
        step(one, b, a);
        ctx.stream.wait(one);
        two.wait(ctx.stream);
        step(two, c, b);
      },
    ],
    [
      'a kernel that makes a system-wide fence, as for a flag that the host watches',
      ({ a, b, c, one, two }) => {
        const module = ctx.loadModule(ptxIn('flag.cu').replace('ret;', 'membar.sys;'));
        module
          .kernel('step', [ptr(u32), ptr(u32), u32])
          .launch({ grid: 1, block: 32, stream: two }, b, a, 0);
        // The stream that was given work last runs first.
        c.fill(0, { stream: one });
        c.copyFrom(b, { stream: one });
        a.slice(1, 2).fill(0, { stream: two });
      },
    ],
    [
      'a wait on the host',
      async ({ step, a, b, c, one, two }) => {
        step(one, b, a);
        await one.synchronize();
        step(two, c, b);
      },
    ],
    [
      'branches of a graph that are joined',
      ({ step, a, b, c, one, two }) =>
        one
          .capture(() => {
            two.wait(one);
            step(two, b, a);
            one.wait(two);
            step(one, c, b);
          })
          .replay(),
    ],
  ])('accepts %s', async (_, program) => {
    expect(await faultOf(program)).toBeUndefined();
  });
});

describe('a report', () => {
  const HERE = /bug-reports\.spec\.ts:\d+:\d+$/;
  const readUnwritten: Program = ({ step, a }) => step(undefined, a, ctx.alloc(u32, 64));

  test.each([
    ['ядро 名.cu', 'ядро 名.cu'],
    ['\\321\\217 \\"\\\\321\\".cu', 'я "\\321".cu'],
  ])('spells the file %s as its author does', async (written, name) => {
    const error = await faultOf(readUnwritten, written);
    expect(error.report.details).toMatchObject({ kind: 'uninitialised', source: { line: 7 } });
    expect(error.message).toContain(`(${name}:7)`);
  });

  test('names the JavaScript that launched the kernel', async () => {
    expect((await faultOf(readUnwritten)).report.details.launchedAt).toMatch(HERE);
  });

  test('keeps alive nothing that launched a kernel', () => {
    const script = `const ctx = require('.').openCuda({ backend: 'sim' }).device(0).primaryContext();
      const ptx = '.version 8.0\\n.target sm_70\\n.address_size 64\\n.entry k() { ret; }';
      const kernel = ctx.loadModule(ptx).kernel('k', []);
      let owner = { run() { kernel.launch({ grid: 1, block: 1 }); } };
      globalThis.graph = ctx.stream.capture(() => owner.run());
      const weak = new WeakRef(owner);
      owner = undefined;
      setTimeout(() => (gc(), console.log(typeof weak.deref())));`;
    const options = { cwd: join(__dirname, '../../dist'), encoding: 'utf8' } as const;
    const output = execFileSync(process.execPath, ['--expose-gc', '-e', script], options);
    expect(output).toBe('undefined\n');
  });

  test('names it for a launch that waited on the host', async () => {
    const error = await faultOf((parts) => {
      ctx.stream.submit([], () => Promise.resolve());
      readUnwritten(parts);
    });
    expect(error.report.details.launchedAt).toMatch(HERE);
  });
});

test('isolateTests gives each test a new device, and fails the one that leaks', () => {
  const script = `const { afterEach, test } = require('node:test');
    const { openCuda, u8 } = require('.');
    require('./sim').isolateTests(afterEach);
    const open = () => openCuda().device(0).primaryContext();
    test('faults', async () => {
      const ctx = open();
      const ptx = '.version 8.0\\n.target sm_70\\n.address_size 64\\n.entry k() { trap; }';
      ctx.loadModule(ptx).kernel('k', []).launch({ grid: 1, block: 1 });
      await require('node:assert').rejects(ctx.synchronize());
    });
    test('leaks', () => void open().alloc(u8, 8));
    test('is tidy', () => {
      const ctx = open();
      ctx.zeros(u8, 8);
      ctx.dispose();
    });
    test('never looks', () => {
      const ctx = open();
      const ptx = '.version 8.0\\n.target sm_70\\n.address_size 64\\n.entry k() { trap; }';
      ctx.loadModule(ptx).kernel('k', []).launch({ grid: 1, block: 1 });
      ctx.dispose();
    });
    process.on('exit', () => (process.exitCode = 0));`;
  const output = execFileSync(process.execPath, ['--test-reporter=tap', '-e', script], {
    cwd: join(__dirname, '../../dist'),
    env: { ...process.env, WARPLINE_BACKEND: '' },
    encoding: 'utf8',
  });
  expect(output.match(/^(not )?ok .*/gm)).toEqual([
    'ok 1 - faults',
    'not ok 2 - leaks',
    'ok 3 - is tidy',
    'not ok 4 - never looks',
  ]);
  expect(output).toMatch(/unawaited work faulted.*trap/i);
  expect(output).toMatch(/left these undisposed: .*(allocations 1|collected device array)/);
});
