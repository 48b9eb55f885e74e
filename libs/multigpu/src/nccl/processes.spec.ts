import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { writeModel } from './testing/model';

const onGpu = process.env.WARPLINE_TEST_BACKEND === 'cuda';
/** For a join that both ranks start together. */
const TIMEOUT = onGpu ? 8000 : 2500;

async function listening(onSocket?) {
  const server = createServer(onSocket).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return server;
}

async function freePort() {
  const server = await listening();
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Runs the body of an async function as one of two ranks, and gives its result, error or signal. */
function asRank(rank, port, body, variables = {}) {
  const script = `
    const { openCuda, i32 } = require('@warpline/cuda-core');
    const { joinCommunicator, grouped, gatherModel } = require(${JSON.stringify(join(__dirname, '../../dist/nccl'))});
    const ctx = openCuda().device(0).primaryContext();
    const rank = ${rank};
    (async () => { ${body} })()
      .catch(({ code, message }) => ({ code, message }))
      .then((result) => console.log('result', JSON.stringify(result)));`;
  const env = {
    ...process.env,
    ...{ WARPLINE_BACKEND: onGpu ? 'cuda' : 'sim', RANK: rank, WORLD_SIZE: 2 },
    ...{ MASTER_ADDR: '127.0.0.1', MASTER_PORT: port },
    // NCCL lets two ranks share a GPU if they seem to be on two hosts, and then uses sockets.
    ...{ NCCL_HOSTID: `host-${rank}`, NCCL_SOCKET_IFNAME: 'lo' },
    // If NCCL saw these, a rank that is killed would block the other's thread.
    ...{ NCCL_COMM_BLOCKING: 1, NCCL_RUNTIME_CONNECT: 1 },
    ...variables,
  };
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      ['-e', script],
      { env, cwd: __dirname, timeout: 50_000 },
      (error, stdout, stderr) =>
        resolve(error ? (error.signal ?? stderr) : JSON.parse(/^result (.*)/m.exec(stdout)[1])),
    ),
  );
}

async function onBoth(body, port?, variables?) {
  port ??= await freePort();
  return Promise.all([0, 1].map((rank) => asRank(rank, port, body, variables)));
}

const SUM = `
  const comm = await joinCommunicator(ctx);
  const sum = await ctx.upload(Int32Array.of(rank + 1));
  comm.allReduce(sum);
  await comm[Symbol.asyncDispose]();
  return (await sum.download())[0];`;

it("meet through torchrun's variables, and make every kind of call, also in a graph", async () => {
  using model = writeModel([[300_001, 7], [200_000]]);
  const layout = JSON.stringify({
    ...model,
    tensors: model.tensors.map(({ content, ...rest }) => rest),
  });
  const results = await onBoth(`
    const comm = await joinCommunicator(ctx);
    const [a, b, c, d, e, f] = await Promise.all([1, 2, 3, 4, 5, 6].map((n) => ctx.upload(Int32Array.of(n, n * 10 ** (rank + 1)))));
    const swap = () => grouped(() => { comm.send(a, 1 - rank); comm.receive(f, 1 - rank); });
    swap();
    comm.reduce(b, 1, { op: 'max' });
    comm.broadcast(c, 1);
    comm.allGather(d.slice(1), e);
    comm.reduceScatter(d, d.slice(rank, rank + 1));
    await ctx.synchronize();
    const graph = ctx.stream.capture(() => { comm.allReduce(a); swap(); });
    graph.replay();
    graph.replay();
    const weights = await gatherModel(comm, ${layout});
    const ends = await Promise.all([...weights.tensors.values()].map(async (each) => (await each.download()).at(-1)));
    const values = await Promise.all([a, b, c, d.slice(rank, rank + 1), e, f].map(async (each) => [...(await each.download())]));
    graph.dispose();
    await comm[Symbol.asyncDispose]();
    return { values, ends };`);
  const ends = model.tensors.map(({ content }) => content.at(-1));
  expect(results).toEqual([
    { values: [[4, 220], [2, 20], [3, 300], [8], [40, 400], [4, 220]], ends },
    { values: [[4, 220], [2, 200], [3, 300], [440], [40, 400], [4, 220]], ends },
  ]);
});

it.concurrent.each([
  ['a blocking wait', 'comm.allReduce(x); x.downloadSync()'],
  ['a collective', 'comm.allReduce(x)'],
  ['a first receive', 'comm.receive(x, 1)'],
  ['a graph', 'ctx.stream.capture(() => comm.allReduce(x)).replay()'],
])('reject %s when a rank is killed, and then exit', async (_, call) => {
  const [survivor, killed] = await onBoth(`
    await (await joinCommunicator(ctx))[Symbol.asyncDispose]();
    const comm = await joinCommunicator(ctx, { timeout: ${TIMEOUT} });
    const x = ctx.zeros(i32, 1024);
    comm.allReduce(x);
    await x.download();
    if (rank === 1) await new Promise(() => setTimeout(() => process.kill(process.pid, 'SIGKILL'), 100));
    ${call};
    await x.download();`);
  expect(killed).toBe('SIGKILL');
  expect(survivor.code).toMatch(onGpu ? /RANK_TIMEOUT|COMMUNICATION_FAILED/ : /RANK_TIMEOUT/);
});

it('say who never came, and refuse a rank that counts differently', async () => {
  const port = await freePort();
  const body = `
    const join = (options) => joinCommunicator(ctx, { timeout: ${TIMEOUT}, ...options }).catch((error) => error.message);
    return [await join({ rank: 1, timeout: 200 }), ...(await Promise.all([join(), join({ rank: 1, size: 3 })]))];`;
  expect(await asRank(0, port, body)).toEqual([
    `Rank 1 waited 200 ms for rank 0 at 127.0.0.1:${port} (ECONNREFUSED)`,
    `Rank 0 waited ${TIMEOUT} ms for rank 1 to come to port ${port}`,
    expect.stringContaining('there are 2 ranks'),
  ]);
});

it("pass the id through torchrun's own store, where that has the port", async () => {
  let keep;
  const stored = new Promise((resolve) => (keep = resolve));
  // It knows the requests VALIDATE (0), SET (1), GET (3) and WAIT (6), for one key.
  const store = await listening(async (socket) => {
    const read = async (bytes) =>
      socket.read(bytes) ?? (await once(socket, 'readable'), read(bytes));
    const string = async () => {
      const length = await read(8);
      return Buffer.concat([length, await read(length.readUInt32LE())]);
    };
    expect(await read(5)).toEqual(Buffer.of(0, 0xce, 0xf7, 0x85, 0x3c));
    for (let query; query !== 3;) {
      [query] = await read(1);
      if (query === 6) await read(8);
      await string();
      if (query === 1) keep(await string());
      else socket.write(await stored.then((value) => (query === 3 ? value : Buffer.of(0))));
    }
    socket.resume();
  });
  const { port } = store.address();
  expect(await onBoth(SUM, port, { TORCHELASTIC_USE_AGENT_STORE: 'True' })).toEqual([3, 3]);
  expect((await asRank(0, port, SUM)).message).toContain('EADDRINUSE');
  store.close();
});
