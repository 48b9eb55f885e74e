import { createHash } from 'node:crypto';
import { type FileHandle, open } from 'node:fs/promises';
import {
  checkOptions,
  type DeviceArray,
  type DeviceSlice,
  invalidArgument,
  roundUp,
  u8,
} from '@warpline/cuda-core';
import { Communicator } from './communicator';
import { CommunicatorError } from './communicator-error';

/** Bytes of a model, whose files are laid end to end. */
export interface ModelRange {
  /** Where they start. */
  readonly offset: number;
  /** How many there are. */
  readonly bytes: number;
}

/** A tensor of a model. */
export interface NamedRange extends ModelRange {
  /** Its name. */
  readonly name: string;
}

/** The files and tensors of a model. A `Model` of `@warpline/model-cache` is one. */
export interface ModelLayout {
  /** Its files, in order. */
  readonly files: readonly (ModelRange & {
    /** Where the file is on this host. */
    readonly path: string;
  })[];
  /** Its tensors. */
  readonly tensors: readonly NamedRange[];
  /** A big-endian model is refused. */
  readonly byteOrder?: string;
}

/** Options of {@link gatherModel}. */
export interface GatherModelOptions {
  /** The tensors to load, the same on every rank. Defaults to them all. */
  tensors?: readonly NamedRange[];
  /** Stops this rank's reading, which makes the others reject too. */
  signal?: AbortSignal;
}

/** A model on one rank's device. */
export interface GatheredModel extends Disposable {
  /** Each tensor's bytes by name, aligned to 256. They last until this is disposed. */
  readonly tensors: ReadonlyMap<string, DeviceSlice<'u8'>>;
  /** How many bytes of the files were this rank's share. */
  readonly bytesRead: number;
}

const ALIGN = 256;
const FAILED = 0n;
const SAMPLE_BYTES = 64;

/** Gives each tensor its place `at` in one block, in the order of the files. */
function layOut({ files, byteOrder }: ModelLayout, tensors: readonly NamedRange[]) {
  if (byteOrder === 'big') throw invalidArgument("A model's byte order", 'little', byteOrder);
  let end = 0;
  const placed = tensors
    .toSorted((a, b) => a.offset - b.offset)
    .map(({ name, offset, bytes }) => {
      const file = files.find(
        (each) => offset >= each.offset && offset + bytes <= each.offset + each.bytes,
      );
      if (!file) throw invalidArgument('A tensor', "within one of the model's files", name);
      const at = end;
      end += roundUp(bytes, ALIGN);
      return { name, bytes, at, file, fileOffset: offset - file.offset };
    });
  return { placed, end };
}

type Placed = ReturnType<typeof layOut>['placed'];

/** Bytes from the middle of each tensor, which tell two checkpoints of one shape apart. */
function readSamples(handle: FileHandle, tensors: Placed): Promise<Buffer[]> {
  const sample = async ({ bytes, fileOffset }: Placed[number]) => {
    const buffer = Buffer.alloc(Math.min(bytes, SAMPLE_BYTES));
    await handle.read({ buffer, position: fileOffset + Math.floor((bytes - buffer.length) / 2) });
    return buffer;
  };
  return Promise.all(tensors.map(sample));
}

/** Reads what lies between `start` and `end` of the block, a file at a time, and sums up the model. */
async function readShare(
  block: DeviceSlice<'u8'>,
  placed: Placed,
  start: number,
  end: number,
  signal?: AbortSignal,
) {
  const layout = placed.map(({ name, bytes, fileOffset }) => [name, bytes, fileOffset]);
  const hash = createHash('sha256').update(JSON.stringify(layout));
  let bytesRead = 0;
  for (const file of new Set(placed.map((tensor) => tensor.file))) {
    await using handle: FileHandle = await open(file.path);
    const { size } = await handle.stat();
    if (size !== file.bytes)
      throw invalidArgument(`The size of ${file.path}`, `${file.bytes}, as it was`, size);
    const tensors = placed.filter((tensor) => tensor.file === file);
    for (const sample of await readSamples(handle, tensors)) hash.update(sample);
    const ranges = tensors
      .filter(({ at, bytes }) => Math.max(at, start) < Math.min(at + bytes, end))
      .map(({ at, bytes, fileOffset }) => ({
        fd: handle.fd,
        fileOffset: fileOffset + Math.max(start - at, 0),
        into: block.slice(Math.max(at, start), Math.min(at + bytes, end)),
      }));
    bytesRead += (await block.context.readFile(ranges, { signal })).bytesRead;
  }
  return { bytesRead, fingerprint: hash.digest().readBigUInt64LE() | 1n };
}

/** Tells every rank how each has fared, so that none waits for one that failed, or mixes two models. */
async function agree(comm: Communicator, outcome: bigint): Promise<void> {
  const { context, rank, size } = comm;
  using outcomes = await context.upload(new BigUint64Array(size).fill(outcome));
  comm.allGather(outcomes.slice(rank, rank + 1), outcomes);
  const all = await outcomes.download();
  const odd = all.findIndex((theirs) => theirs !== outcome);
  if (odd < 0) return;
  const problem = all[odd] === FAILED ? 'could not read its share' : 'has other tensors';
  throw new CommunicatorError(
    'COMMUNICATION_FAILED',
    rank,
    `cannot gather the model: rank ${odd} ${problem}`,
  );
}

/**
 * Puts a whole model on every rank's device, while each reads only its share of the files and gathers
 * the rest from the others. Every rank must call it, with its own copy of the same model or a shared one.
 * If one fails, all reject, and the communicator stays usable. Until it ends, further gathers wait
 * their turn and other calls are refused.
 *
 * @example
 * ```ts
 * await using model = await openModel(path);
 * using weights = await gatherModel(comm, model);
 * const norm = weights.tensors.get('output_norm.weight');
 * ```
 */
export async function gatherModel(
  comm: Communicator,
  model: ModelLayout,
  options?: GatherModelOptions,
): Promise<GatheredModel> {
  if (!(comm instanceof Communicator))
    throw invalidArgument('The first argument', 'a communicator', comm);
  return comm.inTurn((own) => gather(own, model, options));
}

async function gather(
  comm: Communicator,
  model: ModelLayout,
  options?: GatherModelOptions,
): Promise<GatheredModel> {
  let block: DeviceArray<'u8'> | undefined;
  let agreed = false;
  try {
    if (!Array.isArray(model?.files)) throw invalidArgument('The model', 'an open model', model);
    const { tensors = model.tensors, signal } = checkOptions(options, ['tensors', 'signal']);
    const { placed, end } = layOut(model, tensors);
    const share = roundUp(end / comm.size, ALIGN);
    const memory = (block = comm.context.alloc(u8, share * comm.size));
    const [start, stop] = [comm.rank * share, (comm.rank + 1) * share];
    const { bytesRead, fingerprint } = await readShare(memory, placed, start, stop, signal);
    agreed = true;
    await agree(comm, fingerprint);
    comm.allGather(memory.slice(start, stop), memory);
    await comm.context.stream.synchronize();
    return {
      tensors: new Map(placed.map(({ name, at, bytes }) => [name, memory.slice(at, at + bytes)])),
      bytesRead,
      [Symbol.dispose]: () => memory.dispose(),
    };
  } catch (error) {
    block?.dispose();
    if (!agreed) await agree(comm, FAILED).catch(() => undefined);
    throw error;
  }
}
