import {
  genericWords,
  locatePlace,
  lowAddress,
  readAddress,
  takeSpace,
} from '../compile/addressing';
import { type Context, type Handler, PRED } from '../compile/context';
import { completeCopies, copyBulk, type CopySites, startCopy } from '../runtime/async-copies';
import { updateMbarrier } from '../runtime/mbarriers';
import { noteRelease } from '../runtime/shared-checker';
import { AccessSite } from '../runtime/site';
import { MBARRIER_UPDATE } from './barrier';
import { ignoreHint, skipCacheHints } from './memory';

function siteFor(c: Context, size: number, writes: boolean): AccessSite {
  return new AccessSite(c.site, { size, writes, reads: !writes, generic: true });
}

function copy(c: Context): void {
  const operandCount =
    c.operandCount - (c.instruction.modifiers.includes('L2::cache_hint') ? 1 : 0);
  skipCacheHints(c);
  const destination = lowAddress(readAddress(c, 0, takeSpace(c)));
  const source = genericWords(c, readAddress(c, 1, takeSpace(c)));
  const size = c.immediate(2);
  if (![4, 8, 16].includes(size)) c.malformed('the size must be 4, 8 or 16');
  let sourceBytes = String(size);
  if (operandCount > 3) {
    const isSwitch = c.register(3)?.bits === 1;
    sourceBytes = isSwitch ? `${c.word(3, PRED)}?0:${size}` : c.word(3);
  }
  const sites: CopySites = {
    destination: siteFor(c, size, true),
    source: siteFor(c, size, false),
    sourceByte: siteFor(c, 1, false),
  };
  // Only resumable threads are seen to exit, which is when copies that nobody waited for end.
  c.fn.resumable = true;
  c.emit(c.call(startCopy, 't', sites, destination, ...source, sourceBytes));
}

function signalMbarrier(
  c: Context,
  slot: number,
  space: 'cluster' | 'generic',
  ...change: string[]
) {
  c.emit(c.call(noteRelease, 't'));
  const { window, offset } = locatePlace(c, readAddress(c, slot, space), MBARRIER_UPDATE);
  c.emit(c.call(updateMbarrier, window, offset, ...change));
}

function arriveWhenCopied(c: Context): void {
  c.required('arrive');
  c.type(/^b64$/);
  c.emit(c.call(completeCopies, 't', -1));
  // Without .noinc, the arrival is one that the instruction itself added to those awaited.
  const arrivals = c.flag('noinc') ? '1' : '0';
  signalMbarrier(c, 0, takeSpace(c) === 'generic' ? 'generic' : 'cluster', arrivals, '0', '0');
}

function bulkCopy(c: Context): void {
  if (c.flag('tensor')) c.unsupported();
  if (c.option('commit_group', 'wait_group', 'prefetch')) return ignoreHint(c);
  skipCacheHints(c);
  const addresses = [0, 1].flatMap((slot) => genericWords(c, readAddress(c, slot, takeSpace(c))));
  const sites = [siteFor(c, 16, true), siteFor(c, 16, false)];
  c.emit(c.call(copyBulk, 't', ...sites, ...addresses, c.word(2)));
  if (c.required('bulk_group', 'mbarrier::complete_tx::bytes') === 'bulk_group') return;
  signalMbarrier(c, 3, 'cluster', '0', '0', `-${c.word(2)}|0`);
}

const OPERATIONS: Record<string, Handler> = {
  bulk: bulkCopy,
  mbarrier: arriveWhenCopied,
  commit_group: (c) => c.emit('t.committedGroups++'),
  wait_group: (c) => c.emit(c.call(completeCopies, 't', c.immediate(0))),
  wait_all: (c) => c.emit(c.call(completeCopies, 't', -1)),
};

export const asyncCopy: Handler = (c) => {
  if (c.instruction.modifiers[0] !== 'async') c.unsupported();
  c.flag('async');
  (c.pick(OPERATIONS) ?? copy)(c);
};
