import fc from 'fast-check';
import { setImmediate } from 'node:timers/promises';
import { Pool } from './pool';

const never = new AbortController().signal;

function rig(capacity) {
  const log: string[] = [];
  const pool = new Pool(capacity, (error) => log.push(`${error}`));
  const open = async (key) => {
    log.push(`+${key}`);
    return { [Symbol.asyncDispose]: async () => void log.push(`-${key}`) };
  };
  return {
    log,
    borrow: (key) => pool.borrow({ key, open: () => open(key) }, never),
  };
}

it('closes what has been idle longest, and no more than it must', async () => {
  const { log, borrow } = rig(3);
  for (const key of 'abcadb') (await borrow(key))[Symbol.dispose]();
  expect(log.join(' ')).toBe('+a +b +c -b +d -c +b');
});

it('keeps what is in use, and lets no later borrower starve one that waits', async () => {
  const { log, borrow } = rig(1);
  const first = await borrow('a');
  const later = ['b', 'a'].map(async (key) => (await borrow(key))[Symbol.dispose]());
  await setImmediate();
  expect(log).toEqual(['+a']);
  first[Symbol.dispose]();
  await Promise.all(later);
  expect(log.join(' ')).toBe('+a -a +b -b +a');
});

it('stays within its capacity and leaks nothing, whatever fails or is aborted', async () => {
  const turns = fc.nat(4);
  const use = fc.record({
    key: fc.nat(3),
    start: fc.nat(12),
    hold: turns,
    abort: fc.nat(30),
    fails: fc.nat(5),
    discards: fc.nat(5),
  });
  const after = async (count) => {
    while (count-- > 0) await setImmediate();
  };
  const property = fc.asyncProperty(fc.array(use, { maxLength: 12 }), async (uses) => {
    const errors: unknown[] = [];
    const pool = new Pool<any>(2, (error) => errors.push(error));
    let [used, most] = [0, 0];
    const run = async ({ key, start, hold, abort, fails, discards }) => {
      const open = async () => {
        most = Math.max(most, ++used);
        await after(2);
        if (fails === 0) throw (used--, Object.assign(new Error(), { code: 'DAMAGED' }));
        const thing = {
          isOpen: true,
          [Symbol.asyncDispose]: () => ((thing.isOpen = false), after(1).then(() => used--)),
        };
        return thing;
      };
      const controller = new AbortController();
      if (abort < 15) void after(abort).then(() => controller.abort());
      await after(start);
      using loan = await pool.borrow({ key: `${key}`, open }, controller.signal);
      if (discards === 0) loan.discard();
      await after(hold);
      expect(loan.value.isOpen).toBe(true);
    };
    const expected = (error) => ['DAMAGED', 'ABORTED'].includes(error.code) || errors.push(error);
    await Promise.all(uses.map((each) => run(each).catch(expected)));
    await pool[Symbol.asyncDispose]();
    expect([errors, used, most <= 2]).toEqual([[], 0, true]);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
