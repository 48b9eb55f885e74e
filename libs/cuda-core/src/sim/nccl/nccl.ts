import { randomUUID } from 'node:crypto';
import type { Handle, Integer64 } from '../../driver/abi';
import { CUresult } from '../../driver/generated/enums';
import {
  type Nccl,
  type NcclBuffers,
  ncclDataType_t,
  type NcclFunctions,
  type NcclQueue,
  ncclRedOp_t,
  ncclResult_t,
} from '../../driver/nccl-functions';
import { allocationAt } from '../calls/allocations';
import { HandleTable } from '../handles';
import type { Machine } from '../machine';
import { copyWork } from '../memory/transfers';
import { readText, write32, writeCreated, writeText } from '../pointers';
import type { Stream } from '../queue/stream';
import { notSimulated, refuse } from '../refusal';
import type { Switchboard } from '../switchboard';
import { Mailbox } from './mailbox';
import { Rank, type Steps } from './rank';
import { ELEMENTS, reduce } from './reduce';

/** A call. Each time that it is queued it takes its place in the communicator's order, and later runs. */
type Call = () => Steps;

const NOTHING = new Uint8Array(0);

const nameIn = (names: object, value: number) =>
  Object.keys(names)[value] ?? refuse('INVALID_VALUE', `${value} is no NCCL type or reduction`);

const describe = (count: Integer64, type: number) => `${count} ${nameIn(ncclDataType_t, type)}`;

/** Runs calls side by side, as a group does. */
function* together(steps: Steps[]): Steps {
  while (steps.length > 0) {
    const turns = steps.map((each) => each.next());
    steps = steps.filter((_, i) => !turns[i].done);
    if (turns.some(({ value }) => value === 'busy')) yield 'busy';
    else if (steps.length > 0) yield 'polling';
  }
}

/** NCCL for simulated devices. None of its calls blocks. */
export function simulatedNccl(machine: Machine, switchboard: Switchboard): Nccl {
  const ranks = new HandleTable<Rank>('communicator', 'INVALID_VALUE');
  const grouped = new Map<Stream, Call[]>();
  let depth = 0;
  let connecting = false;
  let warning = '';
  const warn = (message: string) => void (warning = message);

  /** Checks device memory now, and gives the means to read and write it when the work runs. */
  function memoryAt({ context }: Rank, address: Integer64, bytes: number) {
    const allocation = allocationAt(machine, Number(address));
    const place = { allocation, offset: Number(address) - allocation.address };
    if (place.offset + bytes > allocation.bytes) {
      refuse('INVALID_VALUE', `${bytes} bytes do not fit in the ${allocation.label}`);
    }
    return {
      *read(): Steps<Buffer> {
        const pageable = Buffer.alloc(bytes);
        yield* copyWork(context.device, { pageable }, place, bytes).start() as Steps;
        return pageable;
      },
      write: (pageable: Uint8Array) =>
        copyWork(context.device, place, { pageable }, bytes).start() as Steps,
    };
  }

  function flush(): number {
    const groups = [...grouped];
    const result = connecting ? ncclResult_t.ncclInProgress : ncclResult_t.ncclSuccess;
    grouped.clear();
    connecting = false;
    for (const [stream, calls] of groups) {
      const queued: Steps[][] = [];
      machine.enqueue(stream, {
        kind: 'kernel',
        name: 'an NCCL call',
        onQueued: () => void queued.push(calls.map((call) => call())),
        start: () => together(queued.shift() ?? []),
      });
    }
    return result;
  }

  function add([comm, handle]: NcclQueue, call: Call): number {
    const stream = machine.stream(handle);
    if (stream.context.home !== ranks.get(comm).context.home) {
      refuse('INVALID_VALUE', "The stream is not in the communicator's context");
    }
    grouped.set(stream, [...(grouped.get(stream) ?? []), call]);
    return depth === 0 ? flush() : 0;
  }

  /** Every collective is one exchange: the ranks that have input send it to those that have output. */
  function collective(
    name: string,
    buffers: NcclBuffers,
    queue: NcclQueue,
    options: { op?: number; from?: number; to?: number },
  ) {
    const [send, receive, count, type] = buffers;
    const { op, from, to } = options;
    const self = ranks.get(queue[0]);
    const { rank } = self.mailbox;
    const details = [
      describe(count, type),
      op === undefined ? [] : nameIn(ncclRedOp_t, op),
      from ?? to ?? [],
    ];
    const call = `${name}(${details.flat().join(', ')})`;
    const bytes = Number(count) * ELEMENTS[type].BYTES_PER_ELEMENT;
    if (bytes === 0) return;
    const [scatters, gathers] = [name === 'ncclReduceScatter', name === 'ncclAllGather'];
    const input =
      (from ?? rank) === rank && memoryAt(self, send, bytes * (scatters ? self.size : 1));
    const output =
      (to ?? rank) === rank && memoryAt(self, receive, bytes * (gathers ? self.size : 1));
    function* run(tag: string): Steps {
      const own = input ? yield* input.read() : NOTHING;
      const parts = yield* self.exchange(tag, call, (peer) => {
        if (scatters) return own.subarray(peer * bytes, (peer + 1) * bytes);
        return (to ?? peer) === peer ? own : NOTHING;
      });
      if (parts && output)
        yield* output.write(op === undefined ? Buffer.concat(parts) : reduce(parts, type, op));
    }
    add(queue, () => run(self.nextTag('collective')));
  }

  function transfer(series: 'send' | 'receive', ...args: Parameters<NcclFunctions['ncclSend']>) {
    const [address, count, type, peer, ...queue] = args;
    const self = ranks.get(queue[0]);
    const call = `a message of ${describe(count, type)}`;
    const bytes = Number(count) * ELEMENTS[type].BYTES_PER_ELEMENT;
    if (bytes === 0) return 0;
    const memory = memoryAt(self, address, bytes);
    function* send(tag: string): Steps {
      self.post(peer, tag, call, yield* memory.read());
      // On a GPU only a small send ends before it is received, so a program must not count on that.
      yield* self.until(() => self.mailbox.take(peer, `took-${tag}`));
    }
    function* receive(tag: string): Steps {
      const message = yield* self.take(peer, tag, call);
      if (!message) return;
      self.post(peer, `took-${tag}`, call, NOTHING);
      yield* memory.write(message);
    }
    if (self.connects(`${series} ${peer}`)) connecting = true;
    return add(queue, () => (series === 'send' ? send : receive)(self.nextTag(series, `${peer}`)));
  }

  const bodies: {
    [Name in keyof NcclFunctions]: (...args: Parameters<NcclFunctions[Name]>) => void;
  } = {
    ncclGetUniqueId: (id) => void writeText(id, 128, `nccl-${randomUUID()}`),
    ncclCommInitRankConfig(comm, size, bytes, rank) {
      const [context, id] = [machine.current(), readText(bytes)];
      if (!/^nccl-[\da-f-]{36}$/.test(id))
        refuse('INVALID_VALUE', 'The id is not from the simulator');
      const twin = ranks
        .all()
        .find(
          (other) =>
            other.mailbox.id === id &&
            (other.context.device === context.device || other.mailbox.rank === rank),
        );
      if (twin)
        refuse(
          'INVALID_VALUE',
          `Rank ${rank} has the same GPU or number as rank ${twin.mailbox.rank}`,
        );
      const self = new Rank(context, new Mailbox(id, rank), size, warn);
      writeCreated(comm, () => ranks.add(self));
      self.join();
    },
    ncclCommSplit(comm, colour, key, child) {
      const parent = ranks.get(comm);
      const { id, rank } = parent.mailbox;
      if (colour !== 0 || key !== rank) notSimulated('a split that changes the ranks');
      const mailbox = new Mailbox(`${id}_${++parent.splits}`, rank);
      writeCreated(child, () => ranks.add(new Rank(parent.context, mailbox, parent.size, warn)));
    },
    ncclCommGetAsyncError: (comm, result) => write32(result, ranks.get(comm).status),
    ncclGroupStart: () => void depth++,
    ncclGroupEnd() {
      if (depth === 0) refuse('INVALID_VALUE', 'No group has been started');
      return --depth === 0 ? flush() : 0;
    },
    ncclAllReduce: (a, b, n, type, op, ...queue) =>
      collective('ncclAllReduce', [a, b, n, type], queue, { op }),
    ncclReduce: (a, b, n, type, op, to, ...queue) =>
      collective('ncclReduce', [a, b, n, type], queue, { op, to }),
    ncclBroadcast: (a, b, n, type, from, ...queue) =>
      collective('ncclBroadcast', [a, b, n, type], queue, { from }),
    ncclAllGather: (a, b, n, type, ...queue) =>
      collective('ncclAllGather', [a, b, n, type], queue, {}),
    ncclReduceScatter: (a, b, n, type, op, ...queue) =>
      collective('ncclReduceScatter', [a, b, n, type], queue, { op }),
    ncclSend: (...args) => transfer('send', ...args),
    ncclRecv: (...args) => transfer('receive', ...args),
  };

  function resultOf(result: number): number {
    warn(switchboard.lastFailure?.message ?? '');
    const { ncclInvalidArgument, ncclUnhandledCudaError } = ncclResult_t;
    return result === CUresult.CUDA_ERROR_INVALID_VALUE
      ? ncclInvalidArgument
      : ncclUnhandledCudaError;
  }

  const functions = Object.entries(bodies).map(([name, body]) => [
    name,
    switchboard.connect(name, body as (...args: unknown[]) => void, resultOf),
  ]);
  return {
    ...(Object.fromEntries(functions) as NcclFunctions),
    path: 'simulator',
    version: '2.26.0',
    lastError: () => warning,
    close(comm: Handle, how) {
      const self = ranks.get(comm);
      self.closed = true;
      ranks.delete(self);
      self.mailbox.clear(how === 'abort');
      return () => true;
    },
  };
}
