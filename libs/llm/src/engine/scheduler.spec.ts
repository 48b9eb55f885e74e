import fc from 'fast-check';
import { PAGE, PagePool } from './pages';
import { Scheduler } from './scheduler';

/** A scheduler over a pretend device, whose pages hold each position's whole prefix as text. */
function machine({ pages = 100, keep = 100, maxBatch = 4, chunk = 100 } = {}) {
  const live = new Set<string[]>();
  const pool = new PagePool<string[]>({
    limit: pages,
    keep,
    allocate: () => [...live.add([])].at(-1),
    free: (memory) => expect(live.delete(memory)).toBe(true),
  });
  const scheduler = new Scheduler<any, string[]>(pool, { maxBatch, chunk });
  const sampled: any[][] = [];
  const latest: number[] = [];
  const open = new Set();

  const run = ({ request, slot, pages, start, count, outputs }) => {
    const cell = (position) => pages[Math.floor(position / PAGE)].memory;
    for (let position = start; position < start + count; position++) {
      const before = position > 0 ? cell(position - 1)[(position - 1) % PAGE] : '';
      cell(position)[position % PAGE] = before + (request.tokens[position] ?? latest[slot]);
    }
    if (outputs === 0) return [];
    const end = start + count - 1;
    return [[request, (latest[slot] = follower(cell(end)[end % PAGE]))]];
  };
  const remove = (request) => open.delete(request) && scheduler.remove(request);
  return {
    ...{ live, pool, scheduler, open, remove },
    add(prompt: number[], count: number, runsAhead = true) {
      const request = {
        tokens: [...prompt],
        from: prompt.length - 1,
        to: prompt.length - 1 + count,
        runsAhead,
      };
      scheduler.add(request);
      open.add(request);
      return request;
    },
    /** Queues a step or, with two queued or none to queue, delivers one. */
    turn() {
      const step = sampled.length < 2 ? scheduler.plan() : [];
      if (step.length > 0) return (sampled.push(step.flatMap(run)), step);
      if (sampled.length === 0 && open.size > 0) throw new Error('The scheduler is stuck');
      for (const [request, token] of sampled.shift() ?? []) {
        if (open.has(request) && request.tokens.push(token) > request.to) remove(request);
      }
      return step;
    },
    finish() {
      while (open.size > 0) this.turn();
    },
  };
}

const follower = (text: string) =>
  [...text].reduce((sum, digit) => (sum * 7 + Number(digit)) % 1009, 1) % 10;
const repeated = (token: number, length: number) => Array(length).fill(token);

it('gives every request its own continuation, and all pages back, however they are mixed', () => {
  const request = fc.record({
    stem: fc.nat(1),
    shared: fc.nat(150),
    own: fc.integer({ min: 1, max: 40 }),
    count: fc.integer({ min: 1, max: 66 }),
    runsAhead: fc.boolean(),
    turnsBefore: fc.nat(30),
    abortsAnother: fc.option(fc.nat(7), { freq: 2 }),
  });
  const limits = fc.record({
    pages: fc.integer({ min: 4, max: 9 }),
    keep: fc.nat(5),
    maxBatch: fc.integer({ min: 1, max: 4 }),
    chunk: fc.integer({ min: 2, max: 200 }),
  });
  let [preemptions, reused] = [0, 0];
  const property = fc.property(
    limits,
    fc.array(request, { minLength: 3, maxLength: 8 }),
    (limits, requests) => {
      const m = machine(limits);
      const [added, aborted] = [[] as any[], new Set()];
      requests.forEach(({ stem, shared, own, count, runsAhead, turnsBefore, abortsAnother }, i) => {
        for (let turn = 0; turn < turnsBefore; turn++) m.turn();
        if (abortsAnother !== null && i % 3 === 2)
          m.remove([...aborted.add(added[abortsAnother])].at(-1));
        added.push(m.add([...repeated(stem, shared), ...repeated(2 + i, own)], count, runsAhead));
        expect(m.live.size).toBeLessThanOrEqual(limits.pages);
      });
      m.finish();
      for (const one of added) {
        const expected = one.tokens.slice(0, one.from + 1);
        while (expected.length < (aborted.has(one) ? one.tokens.length : one.to + 1))
          expected.push(follower(expected.join('')));
        expect(one.tokens).toEqual(expected);
      }
      expect([m.pool.inUse, m.live.size]).toEqual([0, m.pool.idle]);
      expect(m.pool.idle).toBeLessThanOrEqual(limits.keep);
      preemptions += m.scheduler.preemptions;
      reused += m.scheduler.reusedTokens;
    },
  );
  fc.assert(property, { seed: 1, numRuns: 100 });
  expect(preemptions).toBeGreaterThan(20);
  expect(reused).toBeGreaterThan(20 * PAGE);
});

it('cuts a prompt into chunks, and decodes others in the same steps', () => {
  const m = machine({ chunk: 50 });
  m.add([1], 10);
  m.add(repeated(2, 120), 1);
  const counts = Array.from({ length: 4 }, () => m.turn().map(({ count }) => count));
  expect(counts).toEqual([[1, 49], [1, 49], [], [1, 22]]);
});

it('computes a common prefix once, even within a step', () => {
  const m = machine({ chunk: 500 });
  for (const last of [2, 3]) m.add([...repeated(1, 130), last], 1);
  expect(m.turn().map(({ start }) => start)).toEqual([0, 128]);
  expect(m.live.size).toBe(4);
});

it('evicts the end of a kept prefix before its start', () => {
  const m = machine({ keep: 2 });
  for (let i = 0; i < 2; i++) {
    m.add(repeated(1, 300), 1);
    m.finish();
  }
  expect(m.scheduler.reusedTokens).toBe(2 * PAGE);
});
