import {
  knownParamPlace,
  load,
  locatePlace,
  lowAddress,
  readAddress,
  store,
  takeSpace,
} from '../compile/addressing';
import { B64, type Context, type Handler } from '../compile/context';
import { noteAcquire, noteRelease } from '../runtime/shared-checker';
import { pause, poll } from '../runtime/yielding';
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

/**
 * Takes the modifiers of the memory model. One thread runs at a time, so every access is
 * sequentially consistent: they matter only to scheduling and to the race detector.
 */
export function takeOrdering(c: Context) {
  c.ignore(SCOPES);
  c.option('weak', 'mmio');
  const ordering = c.option('volatile', 'relaxed', 'acquire', 'release', 'acq_rel');
  if (ordering === 'release' || ordering === 'acq_rel') c.emit(c.call(noteRelease, 't'));
  return ordering;
}

function takeAccess(c: Context) {
  skipCacheHints(c);
  const strong = takeOrdering(c) !== undefined;
  const count = takeVectorSize(c);
  const type = c.type(STORABLE);
  return { strong, count, type, space: takeSpace(c), size: (count * type.bits) / 8 };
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
  const { strong, count, type, space, size } = takeAccess(c);
  const address = readAddress(c, 1, space);
  if (strong) c.suspend(poll, lowAddress(address));
  if (strong) c.emit(c.call(noteAcquire, 't'));
  const unusedBytes = findUnusedBytes(c, count, type.bits / 8);
  const place =
    knownParamPlace(c, 1, size) ??
    locatePlace(c, address, { size, strong, reads: true, writes: false, unusedBytes });
  const dropsSign = type.name === 's8' && c.hasDefect('byte-loads-not-sign-extended');
  const loaded = dropsSign ? typeNamed('u8') : type;
  c.elements(0, count).forEach((element, index) => {
    c.set(element, loaded, load(place, loaded, (index * type.bits) / 8));
  });
};

const storeToMemory: Handler = (c) => {
  const { strong, count, type, space, size } = takeAccess(c);
  if (c.instruction.modifiers.includes('const')) c.unsupported();
  const address = readAddress(c, 0, space);
  const values = c.elements(1, count).map((element) => c.words(element, type));
  if (strong) c.suspend(pause);
  const place = locatePlace(c, address, { size, strong, reads: false, writes: true });
  values.forEach((value, index) => store(c, place, type, value, (index * type.bits) / 8));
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
  c.ignore(/^(sync_restrict::.*|async::generic)$/);
  c.emit(c.call(noteRelease, 't'));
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
  createpolicy: (c) => {
    ignoreHint(c);
    c.set(0, B64, ['0', '0']);
  },
};
