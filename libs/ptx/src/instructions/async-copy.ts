import {
  type Address,
  genericWords,
  locatePlace,
  lowAddress,
  readAddress,
  takeSpace,
} from '../compile/addressing';
import { type Context, type Handler, PRED, S32 } from '../compile/context';
import { completeCopies, startCopy } from '../runtime/async-copies';
import { RANK_SHIFT } from '../runtime/block';
import { copyBulk, copyTensor, readTensorMap } from '../runtime/bulk-copies';
import { noteRelease } from '../runtime/checks/access-order';
import { updateMbarrier } from '../runtime/mbarriers';
import type { CopySites } from '../runtime/pieces';
import { typeNamed } from '../syntax/types';
import { MBARRIER_UPDATE } from './barrier';
import { ignoreHint, skipCacheHints } from './memory';

function sitesFor(c: Context, size: number): CopySites {
  const site = (bytes: number, writes: boolean) =>
    c.accessSite({ size: bytes, elementBytes: Math.min(bytes, 4), writes, reads: !writes });
  return {
    source: site(size, false),
    sourceByte: site(1, false),
    destination: site(size, true),
  };
}

function copy(c: Context): void {
  const operandCount =
    c.operandCount - (c.instruction.modifiers.includes('L2::cache_hint') ? 1 : 0);
  skipCacheHints(c);
  const destination = lowAddress(readAddress(c, 0, takeSpace(c)));
  const source = genericWords(c, readAddress(c, 1, takeSpace(c)));
  const size = c.immediate(2);
  if (![4, 8, 16].includes(size)) c.malformed('the size must be 4, 8 or 16');
  if (size !== 16 && c.instruction.modifiers.includes('cg')) c.malformed('.cg needs a size of 16');
  let sourceBytes = String(size);
  if (operandCount > 3) {
    const isSwitch = c.register(3)?.bits === 1;
    sourceBytes = isSwitch ? `${c.word(3, PRED)}?0:${size}` : c.word(3);
  }
  // Only resumable threads are seen to exit, which is when copies that nobody waited for end.
  c.fn.resumable = true;
  c.emit(c.call(startCopy, 't', sitesFor(c, size), destination, ...source, sourceBytes));
}

function signalMbarrier(c: Context, address: Address, ...change: string[]) {
  c.emit(c.call(noteRelease, 't'));
  const { window, offset } = locatePlace(c, address, MBARRIER_UPDATE);
  c.emit(c.call(updateMbarrier, window, offset, ...change));
}

function arriveWhenCopied(c: Context): void {
  c.required('arrive');
  c.type(/^b64$/);
  c.emit(c.call(completeCopies, 't', -1));
  // Without .noinc, the arrival is one that the instruction itself added to those awaited.
  const arrivals = c.flag('noinc') ? '1' : '0';
  signalMbarrier(c, readAddress(c, 0, takeSpace(c)), arrivals, '0', '0');
}

/** An expression that copies to a destination, and gives the bytes moved. */
type Mover = (destination: Address) => string;

function tensorMover(c: Context, loads: boolean): Mover {
  c.flag('tile');
  const rank = Number(c.required('1d', '2d', '3d', '4d', '5d')[0]);
  const operand = c.operand(loads ? 1 : 0);
  if (operand.kind !== 'address' || !operand.coordinates) return c.malformed('expected a tensor');
  const corner = c.elements(operand.coordinates, rank).map((item) => c.word(item, S32));
  const where = genericWords(c, readAddress(c, { ...operand, coordinates: undefined }, 'generic'));
  const site = c.accessSite({ size: 16, reads: true, writes: false, generic: true });
  const map = c.temp(c.call(readTensorMap, 't', site, ...where, rank));
  const sites = sitesFor(c, 16);
  return (shared) => c.call(copyTensor, 't', sites, loads, lowAddress(shared), map, ...corner);
}

function bulkCopy(c: Context): void {
  if (c.option('commit_group', 'wait_group', 'prefetch')) return ignoreHint(c);
  skipCacheHints(c);
  const [to, from] = [takeSpace(c), takeSpace(c)];
  const signals = c.required('bulk_group', 'mbarrier::complete_tx::bytes') !== 'bulk_group';
  if (signals === (to === 'global')) c.unsupported();
  const isTensor = c.flag('tensor');
  if (isTensor && !signals) return c.emit(tensorMover(c, false)(readAddress(c, 1, from)));

  let move = isTensor && tensorMover(c, true);
  if (!move) {
    const [sites, source] = [sitesFor(c, 16), genericWords(c, readAddress(c, 1, from))];
    move = (place) => c.call(copyBulk, 't', sites, ...genericWords(c, place), ...source, c.word(2));
  }
  if (!signals) return c.emit(move(readAddress(c, 0, to)));
  const slot = isTensor ? 2 : 3;
  const places = [readAddress(c, 0, to), readAddress(c, slot, 'cluster')];
  const deliver = ([destination, barrier]: Address[]) =>
    signalMbarrier(c, barrier, '0', '0', `-${c.temp(move(destination))}|0`);
  if (!c.flag('multicast::cluster')) return deliver(places);

  const mask = c.word(slot + 1, typeNamed('b16'));
  const rank = c.temp('0');
  const inBlock = (place: Address): Address => {
    const low = `(${lowAddress(place)}&${2 ** RANK_SHIFT - 1}|${rank}<<${RANK_SHIFT})`;
    return { space: 'cluster', words: [low, '0'], displacement: 0 };
  };
  c.within(`for(;${rank}<16;${rank}++)if(${mask}>>${rank}&1)`, () => deliver(places.map(inBlock)));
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
