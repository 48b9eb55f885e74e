import { readdirSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { bf16, f16, f32, i16, i32, openCuda, scalarTypes, u32 } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';
import { createCommunicatorId, gatherModel, grouped, joinCommunicator, openCommunicators } from '.';
import { writeModel } from './testing/model';

let driver, contexts, comms;

async function open(devices = 3, options = {}) {
  comms = await openCommunicators(contexts.slice(0, devices), options);
  return comms;
}

beforeEach(() => {
  driver = simulatedDriver({ devices: 3 });
  contexts = openCuda({ driver }).devices.map((device) => device.primaryContext());
  comms = [];
});

afterEach(async () => {
  await Promise.all([...comms, ...contexts].map((each) => each[Symbol.asyncDispose]()));
  // A rank that never joined closes in the background.
  while (driver.live().primaryRetains > 0) await new Promise((resolve) => setTimeout(resolve, 1));
  expect(Object.entries(driver.live()).filter(([, count]) => count)).toEqual([]);
});

const upload = (valuesOf, Array = Int32Array) =>
  Promise.all(comms.map(({ context, rank }) => context.upload(Array.from(valuesOf(rank)))));
const download = (all) => Promise.all(all.map(async (memory) => [...(await memory.download())]));
const onEach = (work) => grouped(() => comms.forEach((comm) => work(comm, comm.rank)));

describe('reductions', () => {
  const results = { sum: [9, 6], product: [24, 0], max: [4, 4], min: [2, 0], mean: [3, 2] };

  it.each(['i8', 'u8', 'i32', 'u32', 'i64', 'u64', 'f16', 'bf16', 'f32', 'f64'])(
    'of %s',
    async (name) => {
      await open();
      const type = scalarTypes[name];
      for (const [op, expected] of Object.entries(results)) {
        const memory = comms.map(({ context, rank }) => {
          const values = context.alloc(type, 2);
          [rank + 2, 2 * rank].forEach((value, i) => values.slice(i, i + 1).fill(value));
          return values;
        });
        onEach((comm, rank) => comm.allReduce(memory[rank], { op }));
        const decode = type === f16 || type === bf16 ? (bits) => type.decode(bits) : Number;
        expect((await download(memory)).map((values) => values.map(decode))).toEqual(
          Array(3).fill(expected),
        );
      }
    },
  );

  it('wrap as integers do', async () => {
    await open(2);
    const memory = await upload(() => [0xffffffff], Uint32Array);
    onEach((comm, rank) => comm.allReduce(memory[rank], { op: 'product' }));
    expect(await download(memory)).toEqual([[1], [1]]);
  });

  it('go to one root, or a share to each', async () => {
    await open();
    const whole = await upload((rank) => [1, 2, 3].map((value) => value * 10 ** rank));
    const [sums, shares] = [await upload(() => [0, 0, 0]), await upload(() => [0])];
    onEach((comm, rank) => {
      comm.reduce(whole[rank], 1, { into: sums[rank] });
      comm.reduceScatter(whole[rank], shares[rank]);
    });
    expect((await download(sums)).flat()).toEqual([0, 0, 0, 111, 222, 333, 0, 0, 0]);
    expect(await download(shares)).toEqual([[111], [222], [333]]);
  });
});

it('broadcasts, gathers in place and passes round a ring, of any type', async () => {
  await open();
  const [one, all, ring] = [
    await upload((rank) => [rank], Int16Array),
    await upload((rank) => Array(3).fill(-rank), Int16Array),
    await upload(() => [9], Int16Array),
  ];
  onEach((comm, rank) => {
    comm.send(one[rank], (rank + 1) % 3);
    comm.receive(ring[rank], (rank + 2) % 3);
    comm.allGather(all[rank].slice(rank, rank + 1), all[rank]);
  });
  onEach((comm, rank) => comm.broadcast(one[rank], 2));
  expect(await download([...ring, ...one])).toEqual([[2], [0], [1], [2], [2], [2]]);
  expect(await download(all)).toEqual(Array(3).fill([0, -1, -2]));
});

it('keeps the order of calls when one waits behind an upload and the next is on another stream', async () => {
  const [a, b] = await open(2);
  const large = comms.map(({ context }) => context.zeros(u32, 2 ** 21));
  const small = await upload((rank) => [rank + 1]);
  const side = a.context.createStream();
  const uploaded = large[0].upload(new Uint32Array(2 ** 21).fill(7));
  onEach((comm, rank) => comm.broadcast(large[rank], 0));
  a.allReduce(small[0], { stream: side });
  b.allReduce(small[1]);
  large[0].dispose();
  await uploaded;
  expect(await download([large[1].slice(2 ** 21 - 1), ...small])).toEqual([[7], [3], [3]]);
});

it('replays from graphs', async () => {
  await open(2);
  const [sums, passed] = [await upload((rank) => [rank + 1]), await upload(() => [0])];
  const swap = (comm, rank) =>
    grouped(() => [comm.send(sums[rank], 1 - rank), comm.receive(passed[rank], 1 - rank)]);
  expect(() => contexts[0].stream.capture(() => swap(comms[0], 0))).toThrow('Make it once outside');
  onEach(swap);
  await download(passed);
  const graphs = comms.map((comm, rank) =>
    comm.context.stream.capture(() => {
      comm.allReduce(sums[rank]);
      swap(comm, rank);
    }),
  );
  for (const graph of [...graphs, ...graphs]) graph.replay();
  expect(await download([...sums, ...passed])).toEqual(Array(4).fill([6]));
  for (const graph of graphs) graph.dispose();
});

it('captures behind a call that waits on the host, but not while a send connects', async () => {
  const [comm] = await open(1);
  const { context } = comm;
  const [from, to] = [context.alloc(u32, 2 ** 21), context.alloc(u32, 2 ** 21)];
  const uploaded = from.upload(new Uint32Array(2 ** 21).fill(5));
  comm.allReduce(from);
  const pass = () => grouped(() => [comm.send(from, 0), comm.receive(to, 0)]);
  using graph = context.stream.capture(() => comm.allReduce(from, { into: to }));
  graph.replay();
  await uploaded;
  expect((await to.download()).at(-1)).toBe(5);

  pass();
  expect(() => context.stream.capture(() => to.fill(1))).toThrow('Await the stream');
  await context.synchronize();
  from.fill(6);
  pass();
  expect(to.downloadSync().at(-1)).toBe(6);
});

it('refuses bad calls, and stays in step', async () => {
  const [comm, other] = await open(2);
  const { context } = comm;
  const [memory, theirs] = await upload((rank) => [rank, 1, 2, 3]);
  const gone = context.alloc(i32, 4);
  gone.dispose();
  for (const [call, message] of [
    [() => comm.allReduce(new Int32Array(1)), 'device memory'],
    [() => comm.allReduce(memory.as(i16)), 'i16'],
    [() => comm.allReduce(memory, { operation: 'max' }), 'operation'],
    [() => comm.allReduce(memory, { op: 'avg' }), 'op must be'],
    [() => comm.allReduce(memory, { into: memory.as(f32) }), 'of i32 too'],
    [() => comm.allReduce(memory.slice(0, 2), { into: memory.slice(1, 3) }), 'overlap'],
    [() => comm.allGather(memory.slice(2), memory), 'overlap'],
    [() => comm.allGather(memory, memory), 'needs 2 × 4'],
    [() => comm.broadcast(memory, 2), 'a rank from 0 to 1'],
    [() => comm.send(memory, 1, { stream: other.context.stream }), 'The stream'],
    [() => comm.allReduce(theirs), 'cannot reach'],
    [() => comm.allReduce(gone), 'disposed'],
    [() => grouped(() => [comm.allReduce(memory), other.allReduce(memory)]), 'cannot reach'],
    [() => grouped(async () => comm.allReduce(memory)), 'synchronous'],
  ]) {
    expect(call).toThrow(message);
  }
  onEach((each, rank) => each.allReduce([memory, theirs][rank]));
  expect(await download([memory])).toEqual([[1, 2, 4, 6]]);
});

describe('a missing rank', () => {
  const timedOut = { name: 'CommunicatorError', code: 'RANK_TIMEOUT', rank: 0 };

  it('ends a join at the time limit, or at a signal', async () => {
    const join = (options) =>
      joinCommunicator(contexts[0], {
        rank: 0,
        size: 2,
        id: createCommunicatorId(contexts[0]),
        ...options,
      });
    await expect(join({ timeout: 20 })).rejects.toMatchObject(timedOut);
    await expect(join({ signal: AbortSignal.timeout(5) })).rejects.toMatchObject({
      code: 'ABORTED',
    });
    await expect(join({ id: 'nonsense' })).rejects.toThrow('what createCommunicatorId gave');
    await expect(join({ rank: 2 })).rejects.toThrow('from 0 to 1');
  });

  it('fails a blocking wait too, with uploads on both sides of the call', async () => {
    const [comm] = await open(2, { timeout: 100 });
    const memory = comm.context.alloc(u32, 2 ** 21);
    const uploads = [memory.upload(new Uint32Array(2 ** 21))];
    comm.allReduce(memory);
    uploads.push(memory.upload(new Uint32Array(2 ** 21)));
    expect(() => memory.downloadSync()).toThrow('Rank 0 waited 100 ms');
    await Promise.allSettled(uploads);
  });

  it.each(['call', 'receive', 'replay'])('fails a %s, and all that follows it', async (kind) => {
    const [comm] = await open(2, { timeout: 200 });
    const [memory] = await upload(() => [1]);
    const before = new Set(readdirSync(tmpdir()));
    using graph = comm.context.stream.capture(() => comm.allReduce(memory));
    if (kind === 'replay') graph.replay({ stream: comm.context.createStream() });
    else if (kind === 'call') comm.allReduce(memory);
    else comm.receive(memory, 1);
    await expect(memory.download()).rejects.toMatchObject(timedOut);
    expect(() => comm.allReduce(memory)).toThrow(comm.failure);
    expect(() => graph.replay()).toThrow('disposed');
    expect(
      readdirSync(tmpdir()).filter((name) => /^warpline-nccl/.test(name) && !before.has(name)),
    ).toEqual([]);
  });
});

it('names calls that do not match, on the simulator', async () => {
  await open(2);
  const memory = await upload((rank) => Array(rank + 1).fill(0));
  onEach((comm, rank) => comm.allReduce(memory[rank]));
  for (const outcome of await Promise.allSettled(memory.map((each) => each.download()))) {
    expect(outcome.reason.message).toMatch(
      /ncclInvalidUsage.*ncclAllReduce\([12] ncclInt32, ncclSum\), but rank/,
    );
  }
});

it('takes only primary contexts of different devices', async () => {
  using own = contexts[0].device.createContext();
  await expect(openCommunicators([own])).rejects.toThrow('a primary context');
  await expect(openCommunicators([contexts[0], contexts[0]])).rejects.toThrow('all different');
});

describe('gathering a model', () => {
  it('gives every rank every tensor, aligned, from a share of the files', async () => {
    await open();
    using model = writeModel([
      [100_001, 0, 7],
      [50_000, 150_003],
    ]);
    const gathered = await Promise.all(comms.map((comm) => gatherModel(comm, model)));
    for (const { tensors, bytesRead } of gathered) {
      expect(bytesRead).toBeLessThan(101_000);
      for (const { name, content } of model.tensors) {
        expect(tensors.get(name).address % 256n).toBe(0n);
        expect(content.equals(await tensors.get(name).download())).toBe(true);
      }
    }
  });

  it('takes several in the order asked, and no other call meanwhile', async () => {
    const [a] = await open(2);
    using large = writeModel([[300_000]]);
    using small = writeModel([[100]]);
    const gathers = comms.flatMap((comm) => [large, small].map((each) => gatherModel(comm, each)));
    expect(() => a.allReduce(a.context.zeros(i32, 1))).toThrow('is gathering');
    const sizes = (await Promise.all(gathers)).map(({ tensors }) => tensors.get('t0').bytes);
    expect(sizes).toEqual([300_000, 100, 300_000, 100]);
    const ones = await upload(() => [1]);
    onEach((comm, rank) => comm.allReduce(ones[rank]));
    expect(await download(ones)).toEqual([[2], [2]]);
  });

  it('rejects on all when one cannot read or has other tensors, and can be tried again', async () => {
    const [a, b] = await open(2);
    using model = writeModel([[1000, 1000]]);
    const outcomes = async (other, options?) =>
      (await Promise.allSettled([gatherModel(a, model), gatherModel(b, other, options)])).map(
        ({ status, reason }) => reason?.message ?? status,
      );
    const moved = { ...model, files: [{ ...model.files[0], path: `${model.files[0].path}x` }] };
    expect(await outcomes(moved)).toEqual([
      expect.stringContaining('rank 1 could not read'),
      expect.stringContaining('ENOENT'),
    ]);
    expect(await outcomes(model, { tensors: [model.tensors[0]] })).toEqual(
      Array(2).fill(expect.stringContaining('has other tensors')),
    );
    using tuned = writeModel([[1000, 1000]]);
    writeFileSync(tuned.files[0].path, Buffer.alloc(1000), { flag: 'r+' });
    expect(await outcomes(tuned)).toEqual(
      Array(2).fill(expect.stringContaining('has other tensors')),
    );
    expect(await outcomes(model)).toEqual(['fulfilled', 'fulfilled']);
  });
});
