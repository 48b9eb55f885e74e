import { expand } from 'brace-expansion';
import type { Case } from '../case';
import { forms } from '../instruction-case';
import { SHARED } from './state-spaces';

const REGISTER = '%{{clusterid,nclusterid,cluster_ctaid,cluster_nctaid}.{x,y},cluster_{,n}ctarank}';
const SYNC = 'barrier.cluster.arrive; barrier.cluster.wait;';

/** Enough rows for four blocks. */
const twoClusters = { cluster: 2, randomRows: 400 };

/** Runs `access` with `%w1` at the cell, holding its `%a0`, of this thread's twin in the other block. */
const onNeighbour = (pattern: string, access: string) =>
  forms(pattern, 'u32 u32 <- u32', {
    ...twoClusters,
    code: `${SHARED.setup} st.shared.u32 [%w0], %a0; mov.b32 %d0, 0; ${SYNC}
      mov.u32 %t0, %cluster_ctarank; xor.b32 %t0, %t0, 1; mapa.shared::cluster.u64 %w1, %w0, %t0;
      ${access} ${SYNC} ld.shared.u32 %d1, [%w0];`,
  });

export const clusterCases = (): Case[] => [
  ...expand(REGISTER).flatMap((label) =>
    forms('mov.u32', 'T <-', { ...twoClusters, label, code: `$op %d0, ${label};` }),
  ),
  ...onNeighbour('ld.shared::cluster.u32', '$op %d0, [%w1];'),
  ...onNeighbour('{st.shared::cluster,red.shared::cluster.add}.u32', '$op [%w1], %a0;'),
  ...onNeighbour('atom.shared::cluster.{add,max}.u32', '$op %d0, [%w1], %a0;'),
  ...onNeighbour('getctarank.shared::cluster.u64', '$op %d0, %w1;'),
  ...onNeighbour('mapa.u64', 'cvta.shared.u64 %w2, %w0; $op %w2, %w2, %t0; ld.u32 %d0, [%w2];'),
];
