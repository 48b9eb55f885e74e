import type { Case } from '../case';
import { forms } from '../instruction-case';

const manyWarps = { randomRows: 512 };

/** Runs `code` in the whole warp, and again with its halves apart. `%t3` is the member mask. */
function wholeAndSplit(pattern: string, signature: string, code: string): Case[] {
  return [
    ...forms(pattern, signature, { ...manyWarps, code: `mov.b32 %t3, -1; ${code}` }),
    ...forms(pattern, signature, {
      ...manyWarps,
      label: 'diverged halves',
      code: `and.b32 %t2, %thread, 16; setp.eq.u32 %p3, %t2, 0; @%p3 bra lower;
        mov.b32 %t3, 0xffff0000; ${code} bra joined;
        lower: mov.b32 %t3, 0x0000ffff; ${code}
        joined:`,
    }),
  ];
}

/** Each thread reads the value of one in another warp, once `phase` has ended. */
const exchangeThroughMbarrier = (phase: string) => `
  .shared .align 8 .b64 gate; .shared .align 4 .b32 box[128];
  setp.eq.u32 %p0, %thread, 0; @%p0 mbarrier.init.shared.b64 [gate], 128; bar.sync 0;
  mov.u32 %t0, box; mad.lo.u32 %t1, %thread, 4, %t0; st.shared.b32 [%t1], %a0;
  mbarrier.arrive.shared.b64 %w0, [gate];
  again: $op %p1, [gate], ${phase}; @!%p1 bra again;
  xor.b32 %t1, %thread, 127; mad.lo.u32 %t1, %t1, 4, %t0; ld.shared.b32 %d0, [%t1];`;

export const warpCases = (): Case[] => [
  ...forms('shfl.sync.{up,down,bfly,idx}.b32', 'T pred <- T shift segment', {
    ...manyWarps,
    code: '$op %d0|%d1, %a0, %a1, %a2, -1;',
  }),
  ...forms('shfl.sync.{up,down,bfly,idx}.b32', 'T <- T', {
    label: 'in place',
    code: 'mov.b32 %d0, %a0; $op %d0, %d0, 3, 0x1807, 0xffffffff;',
  }),
  ...wholeAndSplit('shfl.sync.bfly.b32', 'T <- T few', '$op %d0, %a0, %a1, 31, %t3;').map(
    (butterfly) => ({ ...butterfly, id: `${butterfly.id} with a mask register` }),
  ),
  ...wholeAndSplit(
    'vote.sync.{all.pred,any.pred,uni.pred,ballot.b32}',
    'T T <- ballot',
    '$op %d0, %a0, %t3; $op %d1, !%a0, %t3;',
  ),
  ...wholeAndSplit('match.any.sync.b64', 'b32 <- key', '$op %d0, %a0, %t3;'),
  ...wholeAndSplit('match.all.sync.b64', 'b32 pred <- key', '$op %d0|%d1, %a0, %t3;'),
  ...wholeAndSplit('match.any.sync.b32', 'T <- key', 'cvt.u32.u64 %t0, %a0; $op %d0, %t0, %t3;'),
  ...wholeAndSplit(
    'match.all.sync.b32',
    'T pred <- key',
    'cvt.u32.u64 %t0, %a0; $op %d0|%d1, %t0, %t3;',
  ),
  ...wholeAndSplit(
    'redux.sync.{{add,min,max}.{u,s}32,{and,or,xor}.b32}',
    'T <- T',
    '$op %d0, %a0, %t3;',
  ),
  ...forms('activemask.b32', 'T <-', { code: 'bar.warp.sync -1; $op %d0;' }),
  ...forms('{bar,barrier,barrier.cta}.red.{popc.u32,and.pred,or.pred}', 'T T <- ballot', {
    ...manyWarps,
    code: '$op %d0, 0, %a0; $op %d1, 1, 128, !%a0;',
  }),
  // Which lane is elected is not defined, but all must name the same one, and it alone is told so.
  ...forms('elect.sync', 'u32 pred <-', {
    code: `$op %t0|%p0, -1; vote.sync.ballot.b32 %t1, %p0, -1; shr.b32 %d0, %t1, %t0;
      mov.u32 %t2, %laneid; setp.eq.xor.u32 %d1, %t0, %t2, %p0;`,
  }),
  ...forms('mbarrier.{test,try}_wait.shared.b64', 'b32 <- b32', {
    code: exchangeThroughMbarrier('%w0'),
  }),
  ...forms('mbarrier.{test,try}_wait.parity.shared.b64', 'b32 <- b32', {
    code: exchangeThroughMbarrier('0'),
  }),
  ...forms('{bar,barrier}.arrive', 'b32 <- b32', {
    code: `.shared .align 4 .b32 box[64];
      and.b32 %t0, %thread, 63; mov.u32 %t1, box; mad.lo.u32 %t1, %t0, 4, %t1;
      mov.b32 %d0, 0; setp.lt.u32 %p0, %thread, 64; @%p0 bra producer;
      bar.sync 3, 128; ld.shared.b32 %d0, [%t1]; bra done;
      producer: st.shared.b32 [%t1], %a0; $op 3, 128;
      done:`,
  }),
];
