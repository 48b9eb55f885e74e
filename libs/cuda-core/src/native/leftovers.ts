import { ftruncateSync, readFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';
import { closeDescriptor, memoryFile } from './descriptors';
import { viewAt } from './host-memory';
import { MAP_SHARED, paging, PROT_READ_WRITE } from './paging';
import { isThreadAlive, ownThread } from './threads';

/** The calls that free what the driver holds, in the order that they must be made. */
export const QUICK_FREES = [
  'cuGraphExecDestroy',
  'cuMemFreeAsync',
  'cuMemUnmap',
  'cuMemAddressFree',
  'cuMemRelease',
  'cuEventDestroy',
  'cuStreamDestroy',
  'cuMemPoolDestroy',
] as const;
/** These come after, and may wait for every running kernel. */
export const BLOCKING_FREES = [
  'cublasDestroy',
  'cuMemFree',
  'cuMemFreeHost',
  'cuMemHostUnregister',
  'cuModuleUnload',
  'cuLibraryUnload',
  'cuGreenCtxDestroy',
  'cuCtxDestroy',
  'cuDevicePrimaryCtxRelease',
] as const;

const KINDS = ['thread', 'descriptor', 'loan', 'pages', ...QUICK_FREES, ...BLOCKING_FREES] as const;

export type Kind = (typeof KINDS)[number];

export interface Leftover {
  readonly index: number;
  /** Its address, handle or descriptor. */
  readonly id: number;
  readonly bytes: number;
  /** The `CUcontext` that it was made in, if any. */
  readonly context: number;
}

/** The name by which any thread finds the lists among the process's mappings. It names the layout too. */
const NAME = 'warpline-leftovers-1';
const FIELDS = 4;
/** Pages are taken only as they are written. */
const LIST_BYTES = 2 ** 27;
const HEADER_BYTES = 16;
const [OWNER, SWEEPER, LENGTH] = [0, 1, 2];

/** One thread's list. It is never unmapped, since another may be reading it, but passes to a later thread. */
export class LeftoverList {
  readonly #header: Int32Array;
  readonly #records: Float64Array;

  constructor(address: number) {
    const buffer = viewAt(address, LIST_BYTES);
    this.#header = new Int32Array(buffer, 0, HEADER_BYTES / 4);
    this.#records = new Float64Array(buffer, HEADER_BYTES);
  }

  get owner(): number {
    return Atomics.load(this.#header, OWNER);
  }

  /** Takes a list that is empty and has no owner. */
  adopt(): boolean {
    return Atomics.compareExchange(this.#header, OWNER, 0, ownThread()) === 0;
  }

  /** Runs `sweep` unless another thread is sweeping it. An empty list then loses its owner. */
  whileSweeping(owner: number, sweep: () => void): void {
    const other = Atomics.load(this.#header, SWEEPER);
    if (other !== 0 && isThreadAlive(other)) return;
    if (Atomics.compareExchange(this.#header, SWEEPER, other, ownThread()) !== other) return;
    try {
      if (this.owner !== owner) return;
      sweep();
      if (owner === ownThread() || KINDS.some((kind) => this.all(kind).length > 0)) return;
      this.#header[LENGTH] = 0;
      Atomics.store(this.#header, OWNER, 0);
    } finally {
      Atomics.store(this.#header, SWEEPER, 0);
    }
  }

  write(index: number | undefined, kind: Kind, id: number, bytes: number, context: number): number {
    index ??= this.#header[LENGTH];
    const at = index * FIELDS;
    this.#records[at + 1] = id;
    this.#records[at + 2] = bytes;
    this.#records[at + 3] = context;
    // Last, so that a thread which is stopped half way leaves no false record.
    this.#records[at] = KINDS.indexOf(kind) + 1;
    this.#header[LENGTH] = Math.max(this.#header[LENGTH], index + 1);
    return index;
  }

  erase(index: number): void {
    this.#records[index * FIELDS] = 0;
  }

  all(kind: Kind): Leftover[] {
    const [records, code] = [this.#records, KINDS.indexOf(kind) + 1];
    const found: Leftover[] = [];
    for (let index = 0, at = 0; index < this.#header[LENGTH]; index++, at += FIELDS) {
      if (records[at] === code)
        found.push({
          index,
          id: records[at + 1],
          bytes: records[at + 2],
          context: records[at + 3],
        });
    }
    return found;
  }
}

const lists = new Map<string, LeftoverList>();

/** The lists of all threads, living or not. */
export function leftoverLists(): LeftoverList[] {
  let maps = '';
  try {
    maps = readFileSync('/proc/self/maps', 'latin1');
  } catch {
    // Another system, or Node's permission model. No thread has a list then.
  }
  for (const line of maps.split('\n')) {
    const start = line.includes(NAME) && line.slice(0, line.indexOf('-'));
    if (start && !lists.has(start)) lists.set(start, new LeftoverList(parseInt(start, 16)));
  }
  return [...lists.values()];
}

function adoptList(): LeftoverList | undefined {
  if (process.platform !== 'linux') return undefined;
  const adopted = leftoverLists().find((list) => list.adopt());
  if (adopted) return adopted;
  const fd = memoryFile(NAME);
  if (fd < 0) return undefined;
  ftruncateSync(fd, LIST_BYTES);
  paging().mmap(0, LIST_BYTES, PROT_READ_WRITE, MAP_SHARED, fd, 0);
  closeDescriptor(fd);
  return leftoverLists().find((list) => list.adopt());
}

/**
 * What this worker holds outside JavaScript, noted in memory that outlives it. A terminated worker runs
 * no more code, so another thread frees what its list still names.
 */
class OwnLeftovers {
  #list: LeftoverList | undefined;
  readonly #indexes = new Map<string, number[]>();
  readonly #vacant: number[] = [];

  get list(): LeftoverList | undefined {
    return this.#list;
  }

  add(kind: Kind, id: number, bytes = 0, context = 0): void {
    // The end of the process frees the main thread's. Its loans keep a worker's memory from being freed.
    if (isMainThread && kind !== 'loan') return;
    const index = (this.#list ??= adoptList())?.write(this.#vacant.pop(), kind, id, bytes, context);
    const key = `${kind} ${id}`;
    if (index !== undefined) this.#indexes.set(key, [...(this.#indexes.get(key) ?? []), index]);
  }

  /** Gives back `fd`, which may be the -1 of a failure. */
  addDescriptor(fd: number): number {
    if (fd >= 0) this.add('descriptor', fd);
    return fd;
  }

  /** Call it before the free, so that nothing is ever freed twice. */
  delete(kind: Kind, id: number): void {
    if (!this.#list) return;
    const key = `${kind} ${id}`;
    const indexes = this.#indexes.get(key);
    const index = indexes?.pop();
    if (index === undefined) return;
    if (!indexes?.length) this.#indexes.delete(key);
    this.#list.erase(index);
    this.#vacant.push(index);
  }
}

export const leftovers = new OwnLeftovers();
