import {
  ArgumentError,
  checkOptions,
  type Context,
  DeviceSlice,
  invalidArgument,
  type OnStream,
  type Owned,
  type ScalarName,
  StateError,
  Stream,
} from '@warpline/cuda-core';
import { ncclDataType_t as Type, ncclRedOp_t } from '@warpline/cuda-core/driver';
import { type Call, queue } from './batch';
import { CommunicatorError } from './communicator-error';
import type { Connection } from './connection';

/** How the ranks' elements are combined. */
export type Reduction = 'sum' | 'product' | 'max' | 'min' | 'mean';

/** The element types that can be reduced. NCCL has no 16-bit integers, though any type can be moved. */
export type Reducible = Exclude<ScalarName, 'i16' | 'u16'>;

/** Options of {@link Communicator.reduceScatter}. */
export interface ReductionOptions extends OnStream {
  /** Defaults to `sum`. */
  op?: Reduction;
}

/** Options of {@link Communicator.allReduce} and {@link Communicator.reduce}. */
export interface ReduceOptions<T extends Reducible> extends ReductionOptions {
  /** Where the result goes. By default it replaces the input. */
  into?: DeviceSlice<T>;
}

const REDUCTIONS = new Map<Reduction | undefined, number>([
  [undefined, ncclRedOp_t.ncclSum],
  ['sum', ncclRedOp_t.ncclSum],
  ['product', ncclRedOp_t.ncclProd],
  ['max', ncclRedOp_t.ncclMax],
  ['min', ncclRedOp_t.ncclMin],
  ['mean', ncclRedOp_t.ncclAvg],
]);

const TYPES: Partial<Record<ScalarName, number>> & Record<Reducible, number> = {
  ...{ i8: Type.ncclInt8, u8: Type.ncclUint8, i32: Type.ncclInt32, u32: Type.ncclUint32 },
  ...{ i64: Type.ncclInt64, u64: Type.ncclUint64, f32: Type.ncclFloat32, f64: Type.ncclFloat64 },
  ...{ f16: Type.ncclFloat16, bf16: Type.ncclBfloat16 },
};

const REDUCE_KEYS = ['into', 'op', 'stream'] as const;

const streamOf = (options?: OnStream) => checkOptions(options, ['stream']).stream;

function addressOf(memory: DeviceSlice, what: string): number {
  if (memory instanceof DeviceSlice) return Number(memory.address);
  throw invalidArgument(what, 'device memory', memory);
}

/** The type for a call that only moves elements. `ncclFloat16` stands for any 16 bits. */
const movedType = ({ type }: DeviceSlice) => TYPES[type.name] ?? Type.ncclFloat16;

function reducedType({ type }: DeviceSlice): number {
  const code = TYPES[type.name];
  if (code === undefined)
    throw invalidArgument('Memory to reduce', 'of any type but i16 and u16', type.name);
  return code;
}

function reductionOf(op: Reduction | undefined): number {
  const code = REDUCTIONS.get(op);
  if (code === undefined) throw invalidArgument('op', 'sum, product, max, min or mean', op);
  return code;
}

/** Checks that `whole` is `count` times `part`, and either apart from it or has it as number `place`. */
function addressesOf(part: DeviceSlice, whole: DeviceSlice, count: number, place: number) {
  const inner = addressOf(part, 'The memory');
  if (whole === part && count === 1) return [inner, inner];
  const outer = addressOf(whole, 'The other memory');
  if (whole.type !== part.type) {
    throw invalidArgument('The other memory', `of ${part.type.name} too`, whole.type.name);
  }
  if (whole.length !== part.length * count) {
    const message = `The other memory has ${whole.length} elements, but needs ${count} × ${part.length}`;
    throw new ArgumentError('OUT_OF_BOUNDS', message, whole.length, part.length * count);
  }
  if (
    inner < outer + whole.bytes &&
    outer < inner + part.bytes &&
    inner !== outer + place * part.bytes
  ) {
    const message = "The input and the output overlap, and not exactly at this rank's place";
    throw new ArgumentError('INVALID_ARGUMENT', message, part);
  }
  return [inner, outer];
}

/**
 * One rank's end of a set of GPUs that exchange data through NCCL. Every rank must make the same
 * collective calls in the same order. Calls are queued like launches: in stream order, into a graph
 * during a capture, and with their memory kept alive. It is disposed with its context.
 */
export class Communicator implements Owned {
  /** The context whose memory and streams it uses. */
  readonly context: Context;
  /** Its place among the ranks, from 0. */
  readonly rank: number;
  /** How many ranks there are. */
  readonly size: number;
  readonly #connection: Connection;
  /** How many turns have been asked for and have not ended, and the end of the last. */
  #turns = 0;
  #lastTurn: Promise<unknown> | undefined;

  /** @internal */
  constructor(connection: Connection) {
    this.context = connection.context;
    ({ rank: this.rank, size: this.size } = connection.membership);
    this.#connection = connection;
  }

  /** Combines every rank's `memory`, element by element, and gives each rank the result. */
  allReduce<T extends Reducible>(
    memory: DeviceSlice<T>,
    options?: ReduceOptions<NoInfer<T>>,
  ): void {
    const { into = memory, op, stream } = checkOptions(options, REDUCE_KEYS);
    const [from, to] = addressesOf(memory, into, 1, 0);
    const [type, reduction] = [reducedType(memory), reductionOf(op)];
    const { nccl } = this.#connection;
    this.#queue(stream, memory, into, (comm, on) =>
      nccl.ncclAllReduce(from, to, memory.length, type, reduction, comm, on),
    );
  }

  /** As {@link Communicator.allReduce}, but only the rank `root` gets the result. */
  reduce<T extends Reducible>(
    memory: DeviceSlice<T>,
    root: number,
    options?: ReduceOptions<NoInfer<T>>,
  ): void {
    const { into = memory, op, stream } = checkOptions(options, REDUCE_KEYS);
    const [from, to] = addressesOf(memory, into, 1, 0);
    const [type, reduction] = [reducedType(memory), reductionOf(op)];
    const { nccl } = this.#connection;
    this.#checkRank(root, 'The root');
    this.#queue(stream, memory, into, (comm, on) =>
      nccl.ncclReduce(from, to, memory.length, type, reduction, root, comm, on),
    );
  }

  /** Copies the `memory` of the rank `root` into that of every other. */
  broadcast(memory: DeviceSlice, root: number, options?: OnStream): void {
    const at = addressOf(memory, 'The memory');
    const { nccl } = this.#connection;
    this.#checkRank(root, 'The root');
    this.#queue(streamOf(options), memory, memory, (comm, on) =>
      nccl.ncclBroadcast(at, at, memory.length, movedType(memory), root, comm, on),
    );
  }

  /** Fills `whole` with every rank's `share`, in order. The share may be this rank's part of `whole`. */
  allGather<T extends ScalarName>(
    share: DeviceSlice<T>,
    whole: DeviceSlice<NoInfer<T>>,
    options?: OnStream,
  ): void {
    const [from, to] = addressesOf(share, whole, this.size, this.rank);
    const { nccl } = this.#connection;
    this.#queue(streamOf(options), share, whole, (comm, on) =>
      nccl.ncclAllGather(from, to, share.length, movedType(share), comm, on),
    );
  }

  /** Combines every rank's `whole`, and gives each its `share` of the result, which may be its part of `whole`. */
  reduceScatter<T extends Reducible>(
    whole: DeviceSlice<T>,
    share: DeviceSlice<NoInfer<T>>,
    options?: ReductionOptions,
  ): void {
    const { op, stream } = checkOptions(options, ['op', 'stream']);
    const [to, from] = addressesOf(share, whole, this.size, this.rank);
    const [type, reduction] = [reducedType(share), reductionOf(op)];
    const { nccl } = this.#connection;
    this.#queue(stream, whole, share, (comm, on) =>
      nccl.ncclReduceScatter(from, to, share.length, type, reduction, comm, on),
    );
  }

  /** Sends `memory` to a rank, which must receive the same length. It holds up its stream until then. */
  send(memory: DeviceSlice, to: number, options?: OnStream): void {
    this.#transfer('ncclSend', memory, to, options);
  }

  /** Fills `memory` with what a rank sends. */
  receive(memory: DeviceSlice, from: number, options?: OnStream): void {
    this.#transfer('ncclRecv', memory, from, options);
  }

  /** Why it failed, if it has. Every later call throws this. */
  get failure(): Error | undefined {
    return this.#connection.failure;
  }

  /** Stops it without waiting for the other ranks. Its unfinished work fails, and its graphs are disposed. */
  abort(): void {
    this.#connection.fail(new CommunicatorError('COMMUNICATION_FAILED', this.rank, 'was aborted'));
  }

  /** Whether it has been disposed, or has failed. */
  get disposed(): boolean {
    return this.#connection.anchor.disposed;
  }

  /** Refuses further calls, and leaves the other ranks once its queued work and its graphs have ended. */
  dispose(): void {
    this.#connection.anchor.dispose();
  }

  /** The same as `dispose`. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Disposes it, and resolves once it has left. NCCL may wait for this host's other processes to leave too. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.#connection.anchor[Symbol.asyncDispose]();
    await this.#connection.closed;
  }

  /**
   * @internal Runs work whose calls come at times of its own, after earlier such work. Other calls are
   * refused until it ends, since each rank would have them in another order.
   */
  inTurn<Result>(work: (comm: Communicator) => Promise<Result>): Promise<Result> {
    this.#turns++;
    const turn = Promise.resolve(this.#lastTurn)
      .then(() => work(new Communicator(this.#connection)))
      .finally(() => this.#turns--);
    this.#lastTurn = turn.then(Boolean, Boolean);
    return turn;
  }

  #transfer(
    name: 'ncclSend' | 'ncclRecv',
    memory: DeviceSlice,
    peer: number,
    options?: OnStream,
  ): void {
    const at = addressOf(memory, 'The memory');
    const { nccl } = this.#connection;
    this.#checkRank(peer, 'The peer');
    const make: Call['make'] = (comm, on) =>
      nccl[name](at, memory.length, movedType(memory), peer, comm, on);
    this.#queue(streamOf(options), memory, memory, make, `${name} ${peer}`);
  }

  #checkRank(rank: number, what: string): void {
    if (Number.isInteger(rank) && rank >= 0 && rank < this.size) return;
    throw invalidArgument(what, `a rank from 0 to ${this.size - 1}`, rank);
  }

  #queue(
    given: Stream | undefined,
    input: DeviceSlice,
    output: DeviceSlice,
    make: Call['make'],
    link?: string,
  ): void {
    const connection = this.#connection;
    const stream = given ?? this.context.stream;
    if (this.disposed)
      throw this.failure ?? new StateError('DISPOSED', 'The communicator has been disposed');
    if (this.#turns > 0) {
      throw new StateError(
        'INVALID_STATE',
        'The communicator is gathering a model. Await that first',
      );
    }
    if (!(stream instanceof Stream) || stream.context !== this.context) {
      throw invalidArgument('The stream', "one of the communicator's context", stream);
    }
    const comm = link ? connection.pointToPoint : connection.collective;
    queue({ connection, comm, stream, uses: [connection.anchor, input, output], link, make });
  }
}
