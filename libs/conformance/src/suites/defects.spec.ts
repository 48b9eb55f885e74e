import { type DefectName, DEFECTS } from '@warpline/cuda-core/sim';
import { junitXml } from '../report/junit';
import type { Report } from '../report/report';
import { summaryText } from '../report/terminal';
import { runConformance } from '../run/run';

/** The case that is meant to catch each defect, and something that its reason must say. */
const CAUGHT_BY: Record<DefectName, [id: string, reason: RegExp]> = {
  'addresses-cut-to-32-bits': ['large-memory/kernel-stores@0', /The word at byte 0x/],
  'lost-atomic-update': ['atomics/tickets@0', /sorted tickets/],
  'barrier-does-not-wait': ['barriers-and-scans/late-warp@0', /at index/],
  'wrong-shuffle-lane': ['warps/shuffles@0', /indexed shuffle/],
  'ballot-drops-last-lane': ['warps/votes@0', /0xffffffff.*0x7fffffff/],
  'unfused-fma': ['floating-point/fused-multiply-add@0', /fma of/],
  'flushed-subnormals': ['floating-point/subnormals@0', /e-\d+, got -?0\./],
  'wrong-rounding': ['floating-point/rounding-f32@0', /sum to nearest/],
  'dropped-last-block': ['launch-geometry/block-sizes@0', /in block \[2,0,0\] of \[3,1,1\]/],
  'swapped-block-index': ['launch-geometry/three-dimensions@0', /ILLEGAL_ADDRESS|in block/],
  'shared-memory-leaks-between-blocks': ['shared-memory/private-to-block@0', /at index/],
  'local-memory-shared-between-threads': ['local-memory/private-to-thread@0', /at index/],
  'wrong-mul-hi': ['integer-limits/high-products@0', /high product/],
  'byte-loads-not-sign-extended': ['global-memory/signed-loads@0', /Loading i8/],
  'managed-address-differs': ['managed-memory/address@0', /The address in/],
  'peer-copies-vanish': ['peer-copies/direct@0-1', /A direct copy/],
  'copy-offsets-wrap': ['large-memory/uploads@0', /The word at byte 0x/],
  'copy-tail-dropped': ['transfers/ragged-copies@0', /copying 17 bytes/],
  'fill-tail-dropped': ['transfers/ragged-fills@0', /17 of u8/],
  'event-wait-ignored': ['stream-ordering/event-wait@0', /finished before the event/],
  'stuck-memory-bit': ['memory-pattern/solid@0', /bits 0x10: the first at byte 0x11234/],
  'green-context-uses-every-sm': ['green-contexts/exact-sms@0', /expected 8, got 132/],
  'graph-update-ignored': ['graphs/update-arguments@0', /at index/],
  'graph-edges-ignored': ['graphs/long-chain@0', /at index/],
  'faults-not-reported': ['errors/illegal-address@0', /DEVICE_FAULT, but there was none/],
  'freed-memory-not-returned': ['errors/freed-memory-returns@0', /OUT_OF_MEMORY/],
  'eager-loading-ignored': ['kernel-lifecycle/eager-loading', /reports lazy loading/],
  'write-combined-mapping-lost': ['managed-memory/pinned-flags@0', /With flags 4/],
  'mapping-clears-neighbour': ['virtual-memory/grow-in-place@0', /at index/],
  'old-mapping-lingers': ['virtual-memory/remap@0', /at index/],
  'unmap-waits-for-kernels': ['virtual-memory/busy-device@0', /timed out/],
  'read-only-ignored': ['virtual-memory/read-only@0', /DEVICE_FAULT, but there was none/],
  'exports-are-blank': ['sharing/other-process@0', /other process/],
  'exports-die-with-maker': ['sharing/outlives-maker@0', /at index/],
  'kernels-hang': ['memory-pattern/solid@0', /timed out/],
};

/** Seconds after which a defect that holds up its case counts as caught. */
const HANGS = { 'kernels-hang': 0.5, 'unmap-waits-for-kernels': 3 };

const failures = (report: Report) => report.cases.filter(({ status }) => status === 'failed');

test.each(Object.keys(DEFECTS) as DefectName[])('%s is caught', async (name) => {
  const [id, reason] = CAUGHT_BY[name];
  // The rest of the suite has nothing to add, so the run is stopped at that case.
  const stop = new AbortController();
  const run = runConformance({
    suites: [id.split('/')[0]],
    simulator: { devices: id.endsWith('@0-1') ? 2 : 1, defects: [{ name }] },
    timeout: HANGS[name] ?? 50,
    reporter: { onCase: (result) => result.id === id && stop.abort(result) },
    signal: stop.signal,
  });
  await run.catch((error) => expect(error.code).toBe('ABORTED'));
  expect(stop.signal.reason).toMatchObject({
    id,
    status: 'failed',
    reason: expect.stringMatching(reason),
  });
});

test('defects on device 7 of 8 alone fail no other, and every report names that device', async () => {
  const names = ['stuck-memory-bit', 'peer-copies-vanish', 'wrong-shuffle-lane'] as const;
  const report = await runConformance({
    suites: ['memory-pattern', 'peer-copies', 'warps'],
    simulator: { devices: 8, defects: names.map((name) => ({ name, device: 7 })) },
  });
  expect(report).toMatchObject({ ok: false, suspect: 7, skipped: 0 });
  expect(report.suites.map(({ status }) => status)).toEqual(['failed', 'failed', 'failed']);
  expect(failures(report).filter(({ devices }) => !devices.includes(7))).toEqual([]);

  const direct = report.cases.filter(({ id }) => id.startsWith('peer-copies/direct@'));
  expect([direct.length, failures({ ...report, cases: direct }).length]).toEqual([8 * 7, 2 * 7]);

  const { uuid, pciAddress } = report.devices[7];
  const named = `device 7 (Simulated H100, ${uuid}, PCI ${pciAddress})`;
  expect(summaryText(report)).toContain(`Every failure on a device involves ${named}`);
  expect(junitXml(report)).toContain(`${named}</failure>`);
}, 120_000);
