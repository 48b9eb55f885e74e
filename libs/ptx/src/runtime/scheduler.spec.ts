import { faultOf, kernelOf, resultsOf, start } from '../testing/machine';

const range = (count: number) => Array.from({ length: count }, (_, index) => index);
const spinUntil = (place: string, value: string | number) =>
  `spin: ld.volatile.u32 %r1, [${place}]; setp.ne.u32 %p7, %r1, ${value}; @%p7 bra spin;`;

describe('time slices', () => {
  test('a kernel that polls the host says so, and goes on when the host writes', () => {
    const mailbox = new Int32Array(1);
    const execution = start(kernelOf(spinUntil('%out', 7)), [mailbox], { grid: 3, block: 2 });
    expect([execution.run(1e12), execution.polling]).toEqual(['yielded', true]);
    mailbox[0] = 7;
    expect(execution.run(1e6)).toBe('done');
  });

  test('an endless loop yields, and does not count as polling', () => {
    const execution = start(kernelOf('a: add.u32 %r1, %r1, 1; bra a;'), [0]);
    expect([execution.run(1e5), execution.polling]).toEqual(['yielded', false]);
  });

  test('a huge grid is run a part at a time', () => {
    const counter = new Int32Array(1);
    const ptx = kernelOf('red.global.add.u32 [%out], 1;');
    expect(start(ptx, [counter], { grid: [2 ** 31 - 1, 65535, 65535] }).run(1e4)).toBe('yielded');
    expect(counter[0]).toBeGreaterThan(100);
    expect(counter[0]).toBeLessThan(1e4);
  });

  test('a kernel can wait for the clock', () => {
    let now = 2 ** 32 - 5;
    const body =
      'a: mov.u64 %rd1, %globaltimer; setp.lt.u64 %p1, %rd1, 0x100000003; @%p1 bra a; cvt.u32.u64 %r1, %rd1;';
    expect(resultsOf(body, { device: { clock: () => now++ } })).toEqual([3]);
  });
});

describe('forward progress', () => {
  const FLAG = '.global .u32 turn;';
  const inReverse = (index: string, last: number) => `sub.u32 %r2, ${last}, ${index};
    ${spinUntil('turn', '%r2')} add.u32 %r3, %r2, 1; st.volatile.u32 [turn], %r3;`;

  test('lanes of a warp can wait for later lanes', () => {
    expect(resultsOf(inReverse('%t', 31), { block: 32 }, FLAG)).toEqual(range(32).reverse());
  });

  test('blocks of a cooperative launch can wait for later blocks', () => {
    const results = resultsOf(inReverse('%b', 99), { grid: 100, cooperative: true }, FLAG);
    expect(results).toEqual(range(100).reverse());
  });

  test('so can those of an ordinary launch that fits on the device', () => {
    expect(resultsOf(inReverse('%b', 19), { grid: 20 }, FLAG)).toEqual(range(20).reverse());
  });

  test('blocks that only compute run one after another', () => {
    const body = `atom.global.max.u32 %r1, [turn], %b;
      a: add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 3000000; @%p1 bra a; ld.global.u32 %r1, [turn];`;
    expect(resultsOf(body, { grid: 3 }, FLAG)).toEqual([0, 1, 2]);
  });

  test('only a cooperative launch has a workspace, which starts as zero', () => {
    const body = `mov.u32 %r2, %envreg2; mov.u32 %r3, %envreg1; mov.b64 %rd1, {%r2, %r3};
      setp.eq.u64 %p1, %rd1, 0; @%p1 trap; atom.add.u32 %r1, [%rd1+4], 1;`;
    expect(resultsOf(body, { grid: 3, cooperative: true })).toEqual([0, 1, 2]);
    expect(faultOf(kernelOf(body), [0]).kind).toBe('trap');
  });

  test('a warp stays in step through volatile shared memory', () => {
    const steps = [16, 8, 4, 2, 1].map(
      (by) =>
        `ld.volatile.shared.u32 %r3, [%r2+${by * 4}]; add.u32 %r1, %r1, %r3; st.volatile.shared.u32 [%r2], %r1;`,
    );
    const body = `mov.u32 %r2, cells; mad.lo.u32 %r2, %t, 4, %r2; mov.u32 %r1, %t;
      st.volatile.shared.u32 [%r2], %t; ${steps.join('')}`;
    expect(resultsOf(body, { block: 32 }, '.shared .u32 cells[48];')[0]).toBe(496);
  });
});

describe('barriers', () => {
  test('threads that have exited are not waited for', () => {
    const body = 'setp.ge.u32 %p1, %t, 40; @%p1 exit; bar.red.popc.u32 %r1, 0, !%p1;';
    expect(resultsOf(body, { block: 100 })).toEqual(range(100).map((t) => (t < 40 ? 40 : 0)));
  });

  test('a consumer waits for a producer that only arrives', () => {
    const body = `setp.lt.u32 %p1, %t, 32; @%p1 bar.sync 1, 64; @!%p1 st.shared.u32 [cell], 9;
      @!%p1 bar.arrive 1, 64; ld.shared.u32 %r1, [cell];`;
    expect(resultsOf(body, { block: 64 }, '.shared .u32 cell;')[0]).toBe(9);
  });

  test.each([
    [
      'warps at different barriers',
      'setp.lt.u32 %p1, %t, 32; @%p1 bar.sync 0;\n@!%p1 bar.sync 1;',
      '32 on PTX line 5, 32 on PTX line 6',
    ],
    ['more threads than the block has', 'bar.sync 0, 96;', '64 on PTX line 5'],
    [
      'a shuffle that some lanes skip',
      'setp.lt.u32 %p1, %t, 8; @%p1 shfl.sync.idx.b32 %r1, %t, 0, 31, -1;\nbar.sync 0;',
      '8 on PTX line 5, 56 on PTX line 6',
    ],
  ])('%s is a deadlock', (_, body, places) => {
    const fault = faultOf(kernelOf(body), [0], { block: 64 });
    expect(fault).toMatchObject({ kind: 'deadlock', line: 5, thread: [0, 0, 0] });
    expect(fault.message).toContain(places);
  });

  test('an mbarrier holds threads until the bytes that it expects have come', () => {
    const body = `setp.eq.u32 %p1, %t, 3; @%p1 mbarrier.init.shared.b64 [gate], 1; bar.sync 0;
      @%p1 mbarrier.arrive.expect_tx.shared.b64 _, [gate], 16; @%p1 nanosleep.u32 1;
      @%p1 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [source], 16, [gate];
      wait: mbarrier.try_wait.parity.shared.b64 %p2, [gate], 0; @!%p2 bra wait;
      ld.shared.u32 %r1, [tile+12];`;
    const memory =
      '.shared .align 16 .u32 tile[4]; .shared .b64 gate; .global .u32 source[4] = {1, 2, 3, 4};';
    expect(resultsOf(body, { block: 4, checks: { races: true } }, memory)).toEqual([4, 4, 4, 4]);
  });
});

describe('warps', () => {
  test('activemask shows divergence, and then reconvergence', () => {
    const body = `setp.lt.u32 %p1, %t, 3; @!%p1 bra joined; activemask.b32 %r2;
      joined: activemask.b32 %r3; mad.lo.u32 %r1, %r2, 256, %r3;`;
    expect(resultsOf(body, { block: 4 })).toEqual([0x70f, 0x70f, 0x70f, 0xf]);
  });

  test('halves with their own masks vote apart', () => {
    const body = `setp.lt.u32 %p1, %t, 2; selp.b32 %r2, 3, 12, %p1; vote.sync.ballot.b32 %r1, 1, %r2;`;
    expect(resultsOf(body, { block: 4 })).toEqual([3, 3, 12, 12]);
  });

  test('a lane outside its own mask faults', () => {
    const fault = faultOf(kernelOf('bar.warp.sync 1;'), [0], { block: 2 });
    expect(fault).toMatchObject({ kind: 'illegal-instruction', thread: [1, 0, 0] });
  });
});

describe('clusters', () => {
  const SYNC = 'barrier.cluster.arrive; barrier.cluster.wait;';
  const readNeighbour = `st.shared.u32 [cell], %b; ${SYNC} mov.u32 %r2, %cluster_ctarank;
    xor.b32 %r2, %r2, 1; mapa.shared::cluster.u32 %r3, cell, %r2; ld.shared::cluster.u32 %r1, [%r3];`;
  const launch = { grid: 4, cluster: [2, 1, 1] as const };

  test("blocks read each other's shared memory", () => {
    expect(resultsOf(readNeighbour + SYNC, launch, '.shared .u32 cell;')).toEqual([1, 0, 3, 2]);
  });

  test('the shared memory of a block that has exited is gone', () => {
    expect(faultOf(kernelOf(readNeighbour, '.shared .u32 cell;'), [0], launch).kind).toBe(
      'use-after-free',
    );
  });
});

test('blocks are dealt to the SMs that the host lists', () => {
  expect(resultsOf('mov.u32 %r1, %smid;', { grid: 4, device: { smIds: [8, 9, 20] } })).toEqual([
    8, 9, 20, 8,
  ]);
});
