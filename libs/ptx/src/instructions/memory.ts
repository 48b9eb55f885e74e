import {
  knownParamPlace,
  load,
  locatePlace,
  lowAddress,
  noteRead,
  noteWrite,
  readAddress,
  store,
  takeSpace,
} from '../compile/addressing';
import { B64, type Context, type Handler } from '../compile/context';
import { noteAcquire, noteRelease } from '../runtime/checks/access-order';
import { reserveStack } from '../runtime/stack';
import { pause, poll } from '../runtime/yielding';
import type { Operand } from '../syntax/ast';
import { typeNamed } from '../syntax/types';
import { STORABLE, takeVectorSize } from './move';

export const SCOPES = /^(cta|cluster|gpu|sys)$/;
const CACHE_HINTS =
  /^(ca|cg|cs|lu|cv|wb|wt|nc|L1::no_allocate|L[12]::evict_(normal|unchanged|first|last)|L2::(64|128|256)B)$/;

/** Skips cache hints, and the policy operand that one of them brings. */
export function skipCacheHints(c: Context): void {
  if (c.flag('L2::cache_hint')) c.operand(c.operandCount - 1);
  c.ignore(CACHE_HINTS);
}

function release(c: Context): void {
  c.emit(c.call(noteRelease, 't', c.instruction.modifiers.includes('sys')));
}

/**
 * Takes the modifiers of the memory model. One thread runs at a time, so every access is
 * sequentially consistent: they matter only to scheduling and to the race detector.
 */
export function takeOrdering(c: Context) {
  c.ignore(SCOPES);
  c.option('weak', 'mmio');
  const ordering = c.option('volatile', 'relaxed', 'acquire', 'release', 'acq_rel');
  if (ordering === 'release' || ordering === 'acq_rel') release(c);
  return ordering;
}

function takeAccess(c: Context) {
  // Before the memory model, these hints were how blocks talked, and libraries still use them so.
  const bypassesCache = c.option('cg', 'cv', 'wt') !== undefined;
  skipCacheHints(c);
  const strong = takeOrdering(c) !== undefined;
  const count = takeVectorSize(c);
  const type = c.type(STORABLE);
  const elementBytes = type.bits / 8;
  const paired = c.fn.isPaired(c.instruction);
  const kind = {
    size: count * elementBytes,
    elementBytes,
    strong: strong || bypassesCache,
    paired,
  };
  return { strong, count, type, space: takeSpace(c), kind };
}

function companionOf(c: Context, element: Operand): string | undefined {
  return element.kind === 'name' ? c.fn.flow?.companionOf(c, element) : undefined;
}

/** A load that uses nothing was not widened by a compiler, so all of it counts. */
function findUnusedBytes(c: Context, count: number, elementBytes: number): number {
  if (count === 1) return 0;
  const discarded = c.elements(0, count).map((element) => c.fn.isDiscarded(element));
  if (discarded.every(Boolean)) return 0;
  const element = 2 ** elementBytes - 1;
  return discarded.reduce(
    (mask, is, index) => (is ? mask | (element << (index * elementBytes)) : mask),
    0,
  );
}

// Threads take turns at every strong access. That lets a spinning thread's peer run, and keeps a
// warp in step, as code that shares volatile memory without __syncwarp expects.
const loadFromMemory: Handler = (c) => {
  const { strong, count, type, space, kind } = takeAccess(c);
  const address = readAddress(c, 1, space);
  const elements = c.elements(0, count);
  if (strong) c.suspend(poll, lowAddress(address));
  if (kind.strong) c.emit(c.call(noteAcquire, 't'));
  const needed = elements.reduce((mask, element, index) => {
    const isNeeded = element.kind === 'name' && c.fn.flow?.isUsedAtOnce(c.instruction, element);
    return isNeeded ? mask | (1 << index) : mask;
  }, 0);
  const place =
    knownParamPlace(c, 1, kind.size) ??
    locatePlace(c, address, {
      ...kind,
      // A look before an atomic, to see whether that is needed, is meant to race with others'.
      strong: kind.strong || c.fn.isUpdatedAfter(c.instruction, c.operand(1)),
      reads: true,
      writes: false,
      unusedBytes: findUnusedBytes(c, count, kind.elementBytes),
      traced: { needed },
    });
  const unwritten = noteRead(c, place);
  const dropsSign = type.name === 's8' && c.hasDefect('byte-loads-not-sign-extended');
  const loaded = dropsSign ? typeNamed('u8') : type;
  elements.forEach((element, index) => {
    c.set(element, loaded, load(place, loaded, index * kind.elementBytes));
    const companion = companionOf(c, element);
    if (companion) c.emit(`${companion}=${unwritten}&${1 << index}?${unwritten}:0`);
  });
};

const storeToMemory: Handler = (c) => {
  const { strong, count, type, space, kind } = takeAccess(c);
  if (c.instruction.modifiers.includes('const')) c.unsupported();
  const address = readAddress(c, 0, space);
  const elements = c.elements(1, count);
  const values = elements.map((element) => c.words(element, type));
  if (strong) c.suspend(pause);
  const place = locatePlace(c, address, { ...kind, reads: false, writes: true });
  const unwritten = elements.flatMap((element, index) => {
    const companion = companionOf(c, element);
    return companion ? `(${companion}?${1 << index}:0)` : [];
  });
  const write = () =>
    values.forEach((value, index) => store(c, place, type, value, index * kind.elementBytes));
  noteWrite(c, place, write, unwritten.join('|') || '0');
  const mayBeLocal = space === 'local' || space === 'generic';
  if (mayBeLocal && c.hasDefect('local-memory-shared-between-threads')) c.suspend(pause);
};

/** For instructions that only advise the caches or the profiler. */
export const ignoreHint: Handler = (c) => {
  c.ignore(/./);
  if (c.operandCount > 0) c.operand(c.operandCount - 1);
};

const fence: Handler = (c) => {
  c.ignore(SCOPES);
  c.ignore(/^(gl|sc|acq_rel|acquire|release|proxy|alias|async|global|shared::\w+|mbarrier_init)$/);
  c.ignore(/^(sync_restrict::.*|(async|tensormap)::generic)$/);
  // A tensor map's fence names the map.
  if (c.operandCount === 2) c.operand(1);
  release(c);
};

export const MEMORY_HANDLERS: Record<string, Handler> = {
  ld: loadFromMemory,
  ldu: loadFromMemory,
  st: storeToMemory,
  fence,
  membar: fence,
  prefetch: ignoreHint,
  prefetchu: ignoreHint,
  applypriority: ignoreHint,
  discard: ignoreHint,
  alloca: (c) => {
    const type = c.type(/^u(32|64)$/);
    const [low, high = '0'] = c.words(1, type);
    const size = `(${high}>>>0)*${2 ** 32}+(${low}>>>0)`;
    const align = Math.max(c.operandCount > 2 ? c.immediate(2) : 8, 1);
    c.set(0, type, [c.temp(c.call(reserveStack, 't', c.site, size, align)), '0']);
  },
  stacksave: (c) => c.set(0, c.type(/^u(32|64)$/), ['t.stackTop', '0']),
  stackrestore: (c) => {
    const top = c.word(0, c.type(/^u(32|64)$/));
    c.emit(`if(${top}>>>0<t.stackTop)t.stackTop=${top}`);
  },
  createpolicy: (c) => {
    ignoreHint(c);
    c.set(0, B64, ['0', '0']);
  },
};
