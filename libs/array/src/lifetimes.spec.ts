import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { f32, i32, ptr } from '@warpline/cuda-core';
import { arrays, type NDArray } from '.';
import { run } from './ndarray';
import { allocate } from './operations/dense';
import { openArrays, useArrays } from './testing/rig';

const { np, ctx, it: scoped } = useArrays();
const turn = () => new Promise((resolve) => setTimeout(resolve, 2));

describe('freeing', () => {
  scoped('frees memory with the last array, view or pending result that needs it', async () => {
    const x = np.ones(1000).evaluate();
    const [view, pending] = [x.slice([0, 2]), x.add(1)];
    x.dispose();
    expect(await view.toArray()).toEqual([1, 1]);
    view.dispose();
    expect(np.stats.bytes).toBe(4000);
    expect((await pending.data())[999]).toBe(2);
    expect(np.stats.bytes).toBe(4000);
    pending.dispose();
    expect(np.stats.bytes).toBe(0);
    expect(() => x.add(1)).toThrow(expect.objectContaining({ code: 'DISPOSED' }));
  });

  scoped('leaves no temporary of an operation, even one that fails', async () => {
    using x = await np.from([3, 1, 2, 1]);
    const results = [x.sort(), ...Object.values(x.topk(2)), x.matmul(x), x.cumulativeSum()];
    expect(() => x.astype('int8').add(np.zeros(3))).toThrow('[4] and [3]');
    const before = np.stats.bytes;
    await np.scope(async () => void [await x.unique(), await x.histogram(), await x.nonzero()]);
    expect(np.stats.bytes).toBe(before);
    expect(results.map(({ disposed }) => disposed)).not.toContain(true);
  });

  scoped('disposes what a scope made, apart from what it returns or keeps', async () => {
    let [lost, kept]: NDArray[] = [];
    const { list, map } = np.scope(() => {
      [lost, kept] = [np.ones(1), np.keep(np.ones(1))];
      return { list: [[np.ones(1)]], map: new Map([[1, np.ones(1)]]) };
    });
    expect([lost, kept, list[0][0], map.get(1)].map((x) => x?.disposed)).toEqual([
      true,
      false,
      false,
      false,
    ]);
    const failing = np.scope(async () => {
      await turn();
      lost = np.ones(1);
      throw new Error('no');
    });
    await expect(failing).rejects.toThrow('no');
    expect(lost.disposed).toBe(true);
  });

  scoped('keeps apart scopes that are open at once', async () => {
    const work = (turns: number) =>
      np.scope(async () => {
        let x = np.zeros(1);
        for (let i = 0; i < turns; i++) x = (await turn(), x.add(1).evaluate());
        return x.item();
      });
    expect(await Promise.all([work(2), work(6)])).toEqual([2, 6]);
  });

  it('frees a forgotten array when it is collected', async () => {
    setFlagsFromString('--expose-gc');
    const own = openArrays({});
    (() => void own.ones(1000).evaluate())();
    expect(own.stats.bytes).toBe(4000);
    for (let i = 0; i < 20 && own.stats.bytes > 0; i++) await turn().then(runInNewContext('gc'));
    expect(own.stats.bytes).toBe(0);
    own.stream.context.dispose();
  });

  it('does not run out of memory in a loop that neither disposes nor yields', async () => {
    const own = openArrays({ memory: 2 ** 28 });
    const kept = own.full(1, 7).evaluate();
    let most = 0;
    for (let i = 0; i < 18; i++) {
      // Never written, so that the simulator is quick.
      run(allocate, kept.engine, 'uint8', [2 ** 24]);
      most = Math.max(most, own.stats.bytes);
    }
    expect(most).toBeLessThan(2 ** 26);
    expect(await kept.item()).toBe(7);
    own.stream.context.dispose();
  });

  it('waits for the device, rather than queue without end', async () => {
    const own = openArrays({ checks: [] });
    const [none, sync] = [
      own.zeros(0, { dtype: 'int32' }),
      jest.spyOn(own.stream, 'synchronizeSync'),
    ];
    const behind = jest.spyOn(own.stream, 'fence').mockReturnValue({ done: false } as never);
    for (let i = 0; i < 8192; i++) own.scope(() => void none.searchsorted(none));
    expect([behind.mock.calls.length, sync.mock.calls.length]).toEqual([2, 1]);
    own.stream.context.dispose();
  });

  scoped('holds little in a long loop that never reads a result', async () => {
    let x = np.zeros(256);
    for (let i = 0; i < 5000; i++) {
      using previous = x;
      x = previous.add(1);
    }
    expect(np.stats.bytes).toBe(1024);
    expect(x.plan()).toHaveLength(1);
    expect((await x.data())[0]).toBe(5000);
  });
});

describe('memory that is shared with other code', () => {
  const double = ctx
    .loadModule(
      `.version 8.0\n.target sm_70\n.address_size 64
      .visible .entry double(.param .u64 values, .param .u32 at) {
        .reg .b32 %i, %x; .reg .b64 %p;
        ld.param.u64 %p, [values]; ld.param.u32 %i, [at]; mad.wide.u32 %p, %i, 4, %p;
        ld.global.f32 %x, [%p]; add.f32 %x, %x, %x; st.global.f32 [%p], %x; ret;
      }`,
    )
    .kernel('double', [ptr(), i32]);

  scoped('does not let a write to wrapped memory change an earlier result', async () => {
    using memory = await ctx.upload(Float32Array.of(1, 2, 0, 4));
    const x = np.wrap(memory, [2, 2]);
    const [view, results] = [
      x.T,
      [x.add(1), x.sum(), x.astype('float32'), x.take([1]), x.softmax().argmax()],
    ];
    const [masked, read] = [x.mask(x.greater(1)), x.data()];
    memory.fill(9);
    expect(await Promise.all([...results, await masked].map((y) => y.toArray()))).toEqual([
      [
        [2, 3],
        [1, 5],
      ],
      7,
      [
        [1, 2],
        [0, 4],
      ],
      [[0, 4]],
      3,
      [2, 4],
    ]);
    expect([...(await read), ...(await view.data())]).toEqual([1, 2, 0, 4, 9, 9, 9, 9]);
  });

  scoped('fuses what reads constant memory, and neither copies nor frees it', async () => {
    using memory = ctx.zeros(f32, 4);
    const x = np.wrap(memory, undefined, { constant: true });
    expect(x.add(1).exp().plan()).toHaveLength(1);
    expect([x.memory({ constant: true }).address, np.stats.bytes]).toEqual([memory.address, 0]);
    x.dispose();
    expect(memory.disposed).toBe(false);
  });

  scoped("lets a user's kernel change an array, and no result or view from before", async () => {
    const x = await np.from([1, 2, 3]);
    const [pending, view] = [x.add(10), x.slice([1])];
    expect(() => double.launch({ grid: 1, block: 1 }, x as never, 1)).toThrow('call its memory()');
    const memory = x.memory();
    double.launch({ grid: 1, block: 1 }, memory, 1);
    const between = x.add(0);
    double.launch({ grid: 1, block: 1 }, memory, 1);
    const values = await Promise.all([pending, view, between, x].map((y) => y.toArray()));
    expect(values).toEqual([
      [11, 12, 13],
      [2, 3],
      [1, 4, 3],
      [1, 8, 3],
    ]);
    expect(x.memory().address).toBe(memory.address);
  });

  scoped('works on another stream, and refuses to mix the two', async () => {
    using stream = ctx.createStream();
    const other = arrays(stream).arange(4);
    expect(await other.sum().item()).toBe(6);
    expect(() => np.ones(4).add(other)).toThrow('different contexts or streams');
  });
});
