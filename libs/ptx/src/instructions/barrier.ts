import {
  locatePlace,
  lowAddress,
  noteRead,
  noteWrite,
  readAddress,
  takeSpace,
} from '../compile/addressing';
import { B64, type Context, type Handler, PRED, U32 } from '../compile/context';
import { arriveAtBarrier, arriveInCluster, BarrierMode, waitInCluster } from '../runtime/barriers';
import { noteAcquire, noteRelease } from '../runtime/checks/access-order';
import * as mbarriers from '../runtime/mbarriers';
import { synchroniseWarp } from '../runtime/warp-operations';
import { poll } from '../runtime/yielding';
import { SCOPES } from './memory';
import { join } from './warp';

const ORDERINGS = /^(release|acquire|relaxed)$/;
/** An mbarrier orders other accesses, and of itself needs only to have been initialised. */
export const MBARRIER_UPDATE = {
  size: 8,
  tentative: true,
  reads: true,
  writes: true,
  traced: { needed: 1 },
};

function clusterBarrier(c: Context): void {
  c.ignore(ORDERINGS);
  if (c.required('arrive', 'wait') === 'wait') return c.suspend(waitInCluster, c.site);
  c.emit(c.call(arriveInCluster, 't'));
}

function reducingBarrier(c: Context): void {
  const mode = BarrierMode[c.required('popc', 'and', 'or')];
  const type = c.type(mode === BarrierMode.popc ? /^u32$/ : /^pred$/);
  const hasCount = c.operandCount > 3;
  const vote = c.word(hasCount ? 3 : 2, PRED);
  c.suspend(arriveAtBarrier, c.site, c.word(1), hasCount ? c.word(2) : 0, mode, vote);
  c.set(0, type, type === PRED ? 't.flag' : 't.result');
}

const barrier: Handler = (c) => {
  c.ignore(/^(aligned|cta)$/);
  if (c.flag('cluster')) return clusterBarrier(c);
  if (c.flag('red')) return reducingBarrier(c);
  if (c.flag('warp') && c.flag('sync')) return join(c, synchroniseWarp, c.word(0));
  const mode = BarrierMode[c.required('sync', 'arrive')];
  const [id, count] = [c.word(0), c.operandCount > 1 ? c.word(1) : 0];
  if (c.hasDefect('barrier-does-not-wait')) return;
  c.suspend(arriveAtBarrier, c.site, id, count, mode, false);
};

function locateMbarrier(c: Context, slot: number, kind = MBARRIER_UPDATE) {
  const address = readAddress(c, slot, takeSpace(c));
  const place = locatePlace(c, address, kind);
  if (kind.reads) noteRead(c, place);
  else noteWrite(c, place, () => undefined);
  return { place: [place.window, place.offset], address };
}

function arrive(c: Context, drops: boolean): void {
  c.flag('noComplete');
  const expectsBytes = c.flag('expect_tx');
  const given = c.operandCount > 2 ? c.word(2) : '1';
  const [count, bytes] = expectsBytes ? ['1', given] : [given, '0'];
  c.emit(c.call(noteRelease, 't'));
  const { place } = locateMbarrier(c, 1);
  c.set(0, B64, c.callWide(mbarriers.updateMbarrier, ...place, count, drops ? count : 0, bytes));
}

function testPhase(c: Context): void {
  const parity = c.flag('parity') ? c.word(2) : `${c.words(2, B64)[1]}>>>31`;
  // A hint at how long to wait.
  if (c.operandCount > 3) c.word(3);
  const { place, address } = locateMbarrier(c, 1, { ...MBARRIER_UPDATE, writes: false });
  const ended = c.temp(c.call(mbarriers.hasPhaseEnded, ...place, parity));
  c.emit(c.call(noteAcquire, 't'));
  c.suspendIf(`!${ended}`, poll, lowAddress(address));
  c.set(0, PRED, ended);
}

function changeBytes(c: Context, sign: string): void {
  const { place } = locateMbarrier(c, 0);
  c.emit(c.call(mbarriers.updateMbarrier, ...place, 0, 0, `${sign}${c.word(1)}|0`));
}

const MBARRIER_OPERATIONS: Record<string, Handler> = {
  arrive: (c) => arrive(c, false),
  arrive_drop: (c) => arrive(c, true),
  expect_tx: (c) => changeBytes(c, '+'),
  complete_tx: (c) => changeBytes(c, '-'),
  test_wait: testPhase,
  try_wait: testPhase,
  init: (c) => {
    const { place } = locateMbarrier(c, 0, {
      ...MBARRIER_UPDATE,
      reads: false,
      traced: { needed: 0 },
    });
    c.emit(c.call(mbarriers.initialiseMbarrier, ...place, c.word(1)));
  },
  inval: (c) => locateMbarrier(c, 0),
  pending_count: (c) => c.set(0, U32, c.call(mbarriers.pendingArrivals, c.word(1, B64))),
};

export const BARRIER_HANDLERS: Record<string, Handler> = {
  bar: barrier,
  barrier,
  mbarrier: (c) => {
    c.ignore(ORDERINGS);
    c.ignore(SCOPES);
    c.type(/^b64$/);
    (c.pick(MBARRIER_OPERATIONS) ?? c.unsupported())(c);
  },
};
