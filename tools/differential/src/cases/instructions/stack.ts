import type { Case } from '../case';
import { forms } from '../instruction-case';

export const stackCases = (): Case[] => [
  ...forms('alloca.u64', 'u32 u32 <- u32 few', {
    code: `mad.wide.u32 %w1, %a1, 4, 4; $op %w0, %w1, 16; $op %w2, 8; st.local.u32 [%w2], 77;
      add.u64 %w1, %w0, %w1; st.local.u32 [%w1+-4], %a0; cvta.local.u64 %w1, %w1;
      ld.u32 %d0, [%w1+-4]; ld.local.u32 %d1, [%w2];`,
  }),
  ...forms('stackrestore.u64', 'u32 <- u32', {
    code: `mov.b32 %d0, %a0; mov.b32 %t0, 0;
      again: stacksave.u64 %w1; alloca.u64 %w0, 256; st.local.u32 [%w0+8], %d0; ld.local.u32 %t1, [%w0+8];
      mad.lo.u32 %d0, %t1, 3, 1; $op %w1; add.u32 %t0, %t0, 1; setp.lt.u32 %p0, %t0, 3000; @%p0 bra again;`,
  }),
];
