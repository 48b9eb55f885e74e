import {
  checkShared,
  locate,
  locateGeneric,
  locateInCluster,
  locateLocal,
  locateParam,
} from '../runtime/access';
import {
  checkPairedRead,
  checkRead,
  checkSharedWord,
  checkWrite,
  confirmWrite,
} from '../runtime/checks/memory-checks';
import { cutAddress } from '../runtime/defects';
import type { AccessKind, AccessSite } from '../runtime/site';
import { Segment } from '../runtime/window';
import type { DataType } from '../syntax/types';
import type { Context, Slot } from './context';
import { addressOf } from './symbols';
import { extend, literal, literalWords, widen, type Words } from './words';

export type Space = 'generic' | 'global' | 'shared' | 'cluster' | 'local' | 'param';

const SPACES: Record<string, Space> = {
  global: 'global',
  const: 'global',
  shared: 'shared',
  'shared::cta': 'shared',
  'shared::cluster': 'cluster',
  local: 'local',
  param: 'param',
  'param::entry': 'param',
  'param::func': 'param',
};

/** The high word of a generic address in each space that has a segment. */
export const SEGMENTS: Partial<Record<Space, number>> = { ...Segment, cluster: Segment.shared };

const LOCATORS = {
  local: [locateLocal, 't.local'],
  param: [locateParam, 't.params'],
} as const;

export function takeSpace(c: Context): Space {
  return c.pick(SPACES) ?? 'generic';
}

/** An address operand: `words` plus `displacement`, in `space`. */
export interface Address {
  readonly space: Space;
  readonly words: Words;
  readonly displacement: number;
}

/** A checked place in memory, as expressions for a `Window` and an offset in it. */
export interface Place {
  readonly window: string;
  readonly offset: string;
  /** What the optional checks need, when they cover the place. */
  readonly checked?: { readonly site: AccessSite; readonly shadow: string; readonly space: Space };
}

export function readAddress(c: Context, slot: Slot, space: Space): Address {
  const operand = c.operand(slot);
  if (operand.kind !== 'address' || operand.coordinates) {
    return c.malformed('expected an address in brackets');
  }
  const { base, offset } = operand;
  if (!base) return { space, words: literalWords(offset, 64), displacement: 0 };
  if (BigInt.asIntN(48, offset) !== offset) c.unsupported('an offset of more than 48 bits');
  const displacement = Number(offset);
  const register = c.register(base);
  if (register) {
    if (register.bits < 16) c.malformed(`${base.name} cannot hold an address`);
    const isGeneric = space === 'param' && register.bits === 64 && !c.fn.routine.isKernel;
    const words = widen(register.words, 2, false);
    return { space: isGeneric ? 'generic' : space, words, displacement };
  }
  const definition = c.definition(base) ?? c.malformed(`${base.name} is not declared`);
  const symbol = addressOf(c, base, definition);
  // A function's parameters live in local memory, and a block's shared memory is in its cluster's.
  const isWithin =
    (space === 'param' && symbol.space === 'local') ||
    (space === 'cluster' && symbol.space === 'shared');
  if (space !== 'generic' && space !== symbol.space && !isWithin) {
    c.malformed(`${base.name} is not in that state space`);
  }
  return { ...symbol, displacement };
}

/** The low word of an address, which is all of it in the smaller spaces. */
export function lowAddress({ words, displacement }: Address): string {
  return displacement === 0 ? words[0] : `(${words[0]}+${literal(displacement)}|0)`;
}

/** An address as generic words, with its displacement added. */
export function genericWords(c: Context, address: Address): Words {
  const segment = SEGMENTS[address.space];
  if (segment) return [lowAddress(address), String(segment)];
  const [low, high] = address.words;
  if (address.displacement === 0) return [low, high];
  const sum = c.temp(`${high}*${2 ** 32}+(${low}>>>0)+${literal(address.displacement)}`);
  return [`(${sum}|0)`, `(${sum}/${2 ** 32}|0)`];
}

/** Emits the checks of an access's bounds and alignment. */
export function locatePlace(c: Context, address: Address, kind: AccessKind): Place {
  const { space, words, displacement } = address;
  const site = c.accessSite({ ...kind, generic: space === 'generic' });
  if (space === 'local' || space === 'param') {
    const [locator, window] = LOCATORS[space];
    return { window, offset: c.temp(c.call(locator, 't', site, lowAddress(address))) };
  }
  const holder = space === 'shared' ? 't' : c.fn.program.bind(site);
  let offset: string;
  if (space === 'shared') {
    offset = c.temp(`${lowAddress(address)}-t.sharedBase|0`);
    const isDoubtful = `(${offset}&${kind.size - 1})!==0||t.sharedMap[${offset}>>4]!==1`;
    const check = c.call(checkShared, 't', site, offset);
    c.emit(kind.size > 16 ? check : `if(${isDoubtful})${check}`);
  } else if (space === 'cluster') {
    offset = c.temp(c.call(locateInCluster, 't', site, lowAddress(address)));
  } else {
    const locator = (displacement | 0) === displacement ? locate : locateGeneric;
    const isCut = c.hasDefect('addresses-cut-to-32-bits');
    const high = isCut ? c.call(cutAddress, 't', ...words) : words[1];
    offset = c.temp(c.call(locator, 't', site, words[0], high, literal(displacement)));
  }
  const checked = c.fn.program.isChecked ? { site, shadow: `${holder}.shadow`, space } : undefined;
  return { window: `${holder}.window`, offset, checked };
}

/** Emits the optional checks of a read. Gives what `checkRead` does. */
export function noteRead(c: Context, { offset, checked }: Place): string {
  if (!checked) return '0';
  const { site, shadow, space } = checked;
  const isSharedWord =
    space === 'shared' && site.mayRace && site.size === 4 && !site.kind.unusedBytes;
  const check = site.kind.paired ? checkPairedRead : isSharedWord ? checkSharedWord : checkRead;
  return c.temp(c.call(check, 't', site, offset, shadow));
}

/** Emits a write, with the optional checks around it. */
export function noteWrite(c: Context, place: Place, write: () => void, unwritten = '0'): void {
  const { offset, checked } = place;
  if (!checked) return write();
  const races = c.temp(c.call(checkWrite, 't', checked.site, offset, checked.shadow, unwritten));
  write();
  c.emit(`if(${races}===true)${c.call(confirmWrite, 't')}`);
}

/** A kernel parameter read by name needs no check at run time. */
export function knownParamPlace(c: Context, slot: Slot, size: number): Place | undefined {
  const operand = c.operand(slot);
  if (operand.kind !== 'address' || !operand.base || !c.fn.routine.isKernel) return undefined;
  const param = c.definition(operand.base);
  const start = param && c.fn.paramPlaces.get(param);
  if (param?.kind !== 'variable' || start === undefined) return undefined;
  const within = Number(operand.offset);
  const isSound = within >= 0 && within + size <= param.size && (start + within) % size === 0;
  const { program } = c.fn;
  return isSound
    ? { window: program.bind(program.params), offset: `${start + within}` }
    : undefined;
}

/** The typed array elements that hold a value, `skip` bytes after the place. */
export function cells({ window, offset }: Place, bits: number, skip = 0): string[] {
  const cell = (view: string, shift: number, index: number) => {
    const first = shift ? `(${offset}>>${shift})` : offset;
    return `${window}.${view}[${index ? `${first}+${index}` : first}]`;
  };
  if (bits === 8) return [cell('u8', 0, skip)];
  if (bits === 16) return [cell('u16', 1, skip / 2)];
  return Array.from({ length: bits / 32 }, (_, word) => cell('i32', 2, skip / 4 + word));
}

export function load(place: Place, type: DataType, skip = 0): string[] {
  const words = cells(place, Math.max(type.bits, 8), skip);
  return type.kind === 'signed' ? words.map((word) => extend(word, type.bits, true)) : words;
}

export function store(c: Context, place: Place, type: DataType, value: Words, skip = 0): void {
  cells(place, Math.max(type.bits, 8), skip).forEach((cell, i) => c.emit(`${cell}=${value[i]}`));
}
