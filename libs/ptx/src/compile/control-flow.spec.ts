import fc from 'fast-check';
import { resultsOf } from '../testing/machine';

const STEPS = 60;

/** Each node mixes its number into a hash, and then goes one of two ways by a bit of the hash. */
function walk(graph: number[][]): number {
  let hash = 1;
  for (let node = 0, step = 0; node < graph.length && step < STEPS; step++) {
    hash = (Math.imul(hash, 1103515245) + node + 1) | 0;
    node = graph[node][hash & 0x10000 ? 0 : 1];
  }
  return hash;
}

function assemble(graph: number[][]): string {
  const nodes = graph.map(
    ([taken, other], node) => `N${node}:
      setp.eq.u32 %p1, %r2, ${STEPS}; @%p1 bra N${graph.length}; add.u32 %r2, %r2, 1;
      mad.lo.u32 %r1, %r1, 1103515245, ${node + 1};
      and.b32 %r3, %r1, 0x10000; setp.ne.u32 %p1, %r3, 0;
      @%p1 bra N${taken}; ${other === node + 1 ? '' : `bra N${other};`}`,
  );
  return `mov.u32 %r1, 1; mov.u32 %r2, 0; ${nodes.join('\n')} N${graph.length}:`;
}

test('any control-flow graph, reducible or not, is followed exactly', () => {
  const graphs = fc.integer({ min: 1, max: 9 }).chain((size) => {
    const nodes = Array.from({ length: size }, (_, node) =>
      fc.tuple(fc.nat(size), fc.oneof(fc.constant(node + 1), fc.nat(size))),
    );
    return fc.tuple(...nodes);
  });
  const property = fc.property(graphs, (graph) => {
    expect(resultsOf(assemble(graph))).toEqual([walk(graph)]);
  });
  fc.assert(property, { seed: 4, numRuns: 400 });
});

test('branches nested thousands deep still compile', () => {
  const levels = Array.from({ length: 3000 }, (_, level) => level);
  const opening = levels.map((level) => `setp.eq.u32 %p1, %t, ${level}; @%p1 bra E${level};`);
  const closing = levels.toReversed().map((level) => `add.u32 %r1, %r1, 1; E${level}:`);
  expect(resultsOf([...opening, ...closing].join('\n'), { block: 3 })).toEqual([0, 1, 2]);
});

test('an indexed branch takes the listed target', () => {
  const body = `list: .branchtargets b, a, b; brx.idx %t, list;
    a: add.u32 %r1, %r1, 10; b: add.u32 %r1, %r1, 1;`;
  expect(resultsOf(body, { block: 3 })).toEqual([1, 11, 1]);
});
