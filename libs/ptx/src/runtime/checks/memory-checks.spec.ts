import { faultOf, kernelOf, resultsOf, run, TestMemory } from '../../testing/machine';

const TILE = '.shared .align 16 .u32 tile[64];';
const OWN_CELL = 'mov.u32 %r2, tile; mad.lo.u32 %r3, %t, 4, %r2;';

describe.each([
  ['whole', ''],
  ['outlined', `${'add.u32 %r15, %r15, 1;'.repeat(400)} bar.sync 0;`],
])('the check for uninitialised memory, in a kernel that is %s', (_, padding) => {
  const checks = { uninitialised: true };
  /** Of the four words at `%out`, the first is written, and one byte of the second. */
  const launchOf = (body: string): Parameters<typeof run> => {
    const memory = new TestMemory();
    const initialised = new Uint8Array(16).fill(1, 0, 5);
    const address = memory.add(new Int32Array(4), { initialised });
    const ptx = kernelOf(`setp.eq.u32 %p0, %t, 0;\n${body.replace('…', padding)}`, TILE);
    return [ptx, [address], { memory, checks }];
  };
  const READ = 'ld.u32 %r1, [%out+8]; …';
  const USE = 'add.u32 %r1, %r1, 1; st.u32 [%out], %r1;';

  test.each([
    ['a sum', READ + USE],
    ['a branch', `${READ} setp.eq.u32 %p1, %r1, 0;`],
    ['an address', 'ld.u64 %rd1, [%out+8]; … ld.u32 %r1, [%rd1];'],
    ['an atomic', '… red.add.u32 [%out+8], 1;'],
    ['a use after a branch', `${READ} @%p0 bra on; on: ${USE}`],
    ['a use after a choice', `${READ} selp.b32 %r2, %r1, 0, %p0; mov.b32 %r1, %r2; ${USE}`],
    ['a use of a copy', `${READ} st.shared.u32 [tile], %r1; ld.shared.u32 %r1, [tile]; ${USE}`],
    ['one element of a vector', `ld.v4.u32 {%r2, %r3, %r1, %r4}, [%out]; … ${USE}`],
    [
      'a cp.async that is not waited for',
      `cp.async.ca.shared.global [tile], [%out], 4; … ld.shared.u32 %r1, [tile]; ${USE}`,
    ],
    ['an mbarrier', '… mbarrier.arrive.shared.b64 %rd1, [tile];'],
  ])('reports %s', (_, body) => {
    expect(faultOf(...launchOf(body))).toMatchObject({ kind: 'uninitialised', line: 6 });
  });

  test.each([
    [
      'a copy of padding',
      `ld.v4.u32 {%r1, %r2, %r3, %r4}, [%out]; … st.shared.v4.u32 [tile], {%r1, %r2, %r3, %r4}; ld.shared.u32 %r1, [tile]; ${USE}`,
    ],
    [
      'the same by cp.async',
      `cp.async.cg.shared.global [tile], [%out], 16; … cp.async.wait_all; ld.shared.u32 %r1, [tile]; ${USE}`,
    ],
    [
      'a value that is not chosen',
      `${READ} mul.lo.u32 %r2, %r1, 3; selp.b32 %r3, 0, %r2, %p0; st.u32 [%out], %r3;`,
    ],
    ['a value that is replaced', `${READ} @%p0 mov.b32 %r1, 0; ${USE}`],
    ['a use that is skipped', `${READ} @%p0 bra on; ${USE} on:`],
    [
      'a register that is a vector',
      '.reg .v2 .u32 v, w; ld.v2.u32 v, [%out]; … mov.v2.u32 w, v; st.v2.u32 [%out], w;',
    ],
    [
      'a choice of bytes',
      'ld.u32 %r1, [%out]; … @%p0 vadd4.u32.u32.u32 %r2, %r1.b0123, %t, %t; st.u32 [%out], %r2;',
    ],
    ['a word that is partly written', `ld.u32 %r1, [%out+4]; … ${USE}`],
  ])('accepts %s', (_, body) => {
    expect(() => run(...launchOf(body))).not.toThrow();
  });

  test("does not count an earlier block's writes to shared memory", () => {
    const body = `setp.eq.u32 %p1, %b, 0; @%p1 st.shared.u32 [tile], 1; ${padding} ld.shared.u32 %r1, [tile]; ${USE}`;
    const fault = faultOf(kernelOf(body, TILE), [new Int32Array(1)], { grid: 2, checks });
    expect(fault).toMatchObject({ kind: 'uninitialised', block: [1, 0, 0] });
  });
});

describe('the check for races', () => {
  const launch = { grid: 2, block: 64, checks: { races: true } };
  const exchange = (distance: number, between: string, after = '') => `${OWN_CELL}
    st.shared.u32 [%r3], %t; ${between}
    xor.b32 %r4, %r3, ${distance * 4}; ld.shared.u32 %r1, [%r4]; ${after}`;

  test.each([
    ['no barrier', exchange(1, '')],
    ['a warp barrier between warps', exchange(32, 'bar.warp.sync -1;')],
    ['no barrier before reuse', exchange(1, 'bar.sync 0;', 'st.shared.u32 [%r3], 0;')],
    [
      'no barrier between clearing a counter and adding to it',
      'setp.eq.u32 %p1, %t, 0; @%p1 st.shared.u32 [tile], 0; red.shared.add.u32 [tile], 1;',
    ],
    [
      'a counted barrier that leaves out a warp which has exited',
      `setp.eq.u32 %p1, %t, 0; @%p1 st.shared.u32 [tile], 0; setp.lt.u32 %p1, %t, 32; @%p1 exit;
        bar.sync 1, 32; ld.shared.u32 %r1, [tile];`,
    ],
    ['two writers', 'st.shared.u32 [tile], %t;'],
    [
      'a plain read beside atomics',
      'atom.shared.add.u32 %r1, [tile], 1; ld.shared.u32 %r1, [tile];',
    ],
  ])('reports %s', (_, body) => {
    const fault = faultOf(kernelOf(body, TILE), [0], launch);
    expect(fault.kind).toBe('race');
    expect(fault.message).toMatch(/thread \(\d+,0,0\) (read|wrote) it on PTX line \d/);
  });

  test.each([
    ['a barrier', 32, 'bar.sync 0;'],
    ['a warp barrier within a warp', 1, 'bar.warp.sync -1;'],
    ['a barrier for each warp', 1, 'shr.u32 %r5, %t, 5; bar.sync %r5, 32;'],
  ])('accepts %s', (_, distance, between) => {
    expect(resultsOf(exchange(distance, between), launch, TILE)[0]).toBe(distance);
  });

  describe('once other shared memory has been read', () => {
    const both = { ...launch, checks: { races: true, uninitialised: true } };
    const START = `setp.eq.u32 %p2, %t, 0; @%p2 st.shared.u32 [tile], 1; bar.sync 0;
      ld.shared.u32 %r6, [tile]; bar.sync 0;`;
    const LAST = 'setp.eq.u32 %p1, %t, 63;';

    test.each([
      ['race', 'a read after a write', '@%p2 st.shared.u32 [tile], 2; ld.shared.u32 %r1, [tile];'],
      [
        'race',
        'a write after a read',
        `${LAST} @!%p1 ld.shared.u32 %r1, [tile]; nanosleep.u32 1; @%p1 st.shared.u32 [tile], 2;`,
      ],
      [
        'uninitialised',
        'a copy of unwritten memory',
        `${LAST} ld.shared.u32 %r1, [tile+4]; @%p1 st.shared.u32 [tile+8], %r1; bar.sync 0;
        ld.shared.u32 %r1, [tile+8]; setp.eq.u32 %p0, %r1, 0;`,
      ],
      [
        'uninitialised',
        'what only an earlier block wrote',
        `setp.eq.and.u32 %p1, %b, 0, %p2; @%p1 st.shared.u32 [tile+4], 1; bar.sync 0;
        ld.shared.u32 %r1, [tile+4]; setp.eq.u32 %p0, %r1, 0;`,
      ],
    ])('reports as %s %s', (kind, _, body) => {
      expect(faultOf(kernelOf(START + body, TILE), [0], both).kind).toBe(kind);
    });
  });

  test('follows order through a third thread', () => {
    const ptx = (second: number) =>
      kernelOf(
        `${OWN_CELL} st.shared.u32 [%r3], %t; setp.lt.u32 %p0, %t, 2; @%p0 bar.warp.sync 3;
        shr.b32 %r4, ${second}, %t; and.b32 %r4, %r4, 1; setp.ne.u32 %p0, %r4, 0;
        @%p0 bar.warp.sync ${second}; setp.eq.u32 %p0, %t, 2; @%p0 ld.shared.u32 %r1, [tile];`,
        TILE,
      );
    run(ptx(0b0110), [0], launch);
    expect(faultOf(ptx(0b1100), [0], launch).kind).toBe('race');
  });

  test.each([
    [
      'writes of one value, read back',
      'st.shared.u32 [tile], 7; nanosleep.u32 1; ld.shared.u32 %r1, [tile];',
    ],
    [
      'neighbouring bytes',
      'mov.u32 %r2, tile; add.u32 %r2, %r2, %t; st.shared.u8 [%r2], %t; ld.shared.u8 %r1, [%r2];',
    ],
    ['a look before an atomic', 'ld.shared.u32 %r1, [tile];\nred.shared.max.u32 [tile], %t;'],
    ['a shuffle within a warp', exchange(1, 'shfl.sync.idx.b32 %r5, %t, 0, 31, -1;')],
  ])('accepts %s', (_, body) => {
    expect(resultsOf(body, launch, TILE)).toHaveLength(128);
  });

  test('accepts a counter guarded by a lock', () => {
    const body = `setp.eq.u32 %p1, %t, 0; @%p1 st.shared.v2.u32 [tile], {0, 0}; bar.sync 0;
      lock: atom.shared.cas.b32 %r2, [tile], 0, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra lock;
      ld.shared.u32 %r1, [tile+4]; add.u32 %r1, %r1, 1; nanosleep.u32 1; st.shared.u32 [tile+4], %r1;
      membar.cta; atom.shared.exch.b32 %r2, [tile], 0;`;
    expect(Math.max(...resultsOf(body, launch, TILE))).toBe(64);
  });
});

describe('the check for races in global memory', () => {
  const launch = { grid: 3, block: 64, checks: { races: true } };
  /** Each block leaves a part at `%mine`, and the one that counts last reads block 0's. */
  const lastBlock = (fence: string, barrier = 'bar.sync 0;') =>
    kernelOf(
      `st.global.u32 [%mine], %t; ${fence} bar.sync 0; setp.eq.u32 %p0, %t, 0;
      @%p0 atom.global.add.u32 %r1, [%out+768], 1; @%p0 st.volatile.shared.u32 [tile], %r1;
      ${barrier} ld.volatile.shared.u32 %r1, [tile]; setp.eq.u32 %p1, %r1, 2;
      @%p1 ld.global.u32 %r2, [%out+20]; and.pred %p1, %p1, %p0; @%p1 st.global.u32 [%out+768], 0;`,
      TILE,
    );

  test('accepts a fence and a counter', () => {
    const out = new Int32Array(193);
    run(lastBlock('membar.gl;'), [out], launch);
    expect(out[192]).toBe(0);
  });

  test('reports a counter with no fence, and names the other block', () => {
    const fault = faultOf(lastBlock(''), [new Int32Array(193)], launch);
    expect(fault).toMatchObject({ kind: 'race', space: 'global', block: [2, 0, 0], line: 8 });
    expect(fault.message).toContain('thread (5,0,0) of block (0,0,0) wrote it on PTX line 5');
  });

  test.each([
    [
      'a sum with no atomic',
      'ld.global.u32 %r1, [%out]; add.u32 %r1, %r1, 1; st.global.u32 [%out], %r1;',
    ],
    ['a shift in place', 'ld.global.u32 %r1, [%mine+4]; st.global.u32 [%mine], %t;'],
    [
      'a barrier between blocks',
      'st.global.u32 [%mine], 1; membar.gl; bar.sync 0; ld.global.u32 %r1, [%out];',
    ],
    [
      'a counter cleared by its own kernel',
      'or.b32 %r1, %t, %b; setp.eq.u32 %p0, %r1, 0; @%p0 st.global.u32 [%out], 0; bar.sync 0; setp.ne.u32 %p0, %b, 0; @%p0 red.global.add.u32 [%out], 1;',
    ],
  ])('reports %s', (_, body) => {
    const fault = faultOf(kernelOf(body), [new Int32Array(193)], launch);
    expect(fault).toMatchObject({ kind: 'race', space: 'global' });
  });

  test('covers the shared memory of other blocks in a cluster', () => {
    const ptx = (between: string) =>
      kernelOf(
        `${OWN_CELL} st.shared.u32 [%r3], %t; ${between} mapa.shared::cluster.u32 %r4, %r3, 0;
        ld.shared::cluster.u32 %r1, [%r4]; barrier.cluster.arrive; barrier.cluster.wait;`,
        TILE,
      );
    const clustered = { ...launch, cluster: [3, 1, 1] as const };
    run(ptx('barrier.cluster.arrive; barrier.cluster.wait;'), [0], clustered);
    expect(faultOf(ptx('bar.sync 0;'), [0], clustered).message).toContain('of block (0,0,0) wrote');
  });
});
