import { Segment } from '../runtime/window';

const AXES = ['x', 'y', 'z'];

function perAxis(name: string, value: (axis: string, index: number) => string): [string, string][] {
  return [
    ...AXES.map((axis, index): [string, string] => [`${name}.${axis}`, value(axis, index)]),
    [`${name}.w`, '0'],
  ];
}

/** Each special register's value, as an expression over the thread `t`. */
export const SPECIAL_REGISTERS: ReadonlyMap<string, string> = new Map([
  ...perAxis('%tid', (axis) => `t.${axis}`),
  ...perAxis('%ntid', (_, i) => `t.grid.threads[${i}]`),
  ...perAxis('%ctaid', (axis) => `t.block.${axis}`),
  ...perAxis('%nctaid', (_, i) => `t.grid.blocks[${i}]`),
  ...perAxis('%clusterid', (axis) => `t.cluster.${axis}`),
  ...perAxis('%nclusterid', (_, i) => `t.grid.blocks[${i}]/t.grid.clusterShape[${i}]`),
  ...perAxis('%cluster_ctaid', (axis, i) => `t.block.${axis}%t.grid.clusterShape[${i}]`),
  ...perAxis('%cluster_nctaid', (_, i) => `t.grid.clusterShape[${i}]`),
  ...Array.from({ length: 32 }, (_, i): [string, string] => [`%envreg${i}`, '0']),
  // Cooperative groups find the grid's workspace through these two: the high word, then the low.
  ['%envreg1', `t.grid.workspace?${Segment.workspace}:0`],
  ['%cluster_ctarank', 't.block.rank'],
  ['%cluster_nctarank', 't.cluster.blocks.length'],
  ['%is_explicit_cluster', 't.grid.hasClusters'],
  ['%laneid', 't.lane'],
  ['%warpid', 't.warp.index'],
  ['%nwarpid', '64'],
  ['%smid', 't.block.smId'],
  ['%nsmid', 't.grid.smCount'],
  ['%gridid', '1'],
  ['%lanemask_eq', '1<<t.lane'],
  ['%lanemask_lt', '~(-1<<t.lane)'],
  ['%lanemask_le', '~(-2<<t.lane)'],
  ['%lanemask_gt', '-2<<t.lane'],
  ['%lanemask_ge', '-1<<t.lane'],
  ['%dynamic_smem_size', 't.grid.dynamicSharedBytes'],
  ['%total_smem_size', '(t.grid.sharedBytes+127)&-128'],
  ['%reserved_smem_offset_begin', '0'],
  ['%reserved_smem_offset_0', '0'],
  ['%reserved_smem_offset_1', '64'],
  ['%reserved_smem_offset_end', '1024'],
  ['%reserved_smem_offset_cap', '1024'],
]);

/** The registers that tell the time, with the word of it at which each starts. */
export const CLOCKS: ReadonlyMap<string, number> = new Map([
  ['%clock', 0],
  ['%clock64', 0],
  ['%clock_hi', 1],
  ['%globaltimer', 0],
  ['%globaltimer_lo', 0],
  ['%globaltimer_hi', 1],
]);

/** Special registers that exist but are not simulated. */
export const UNSIMULATED_REGISTER = /^%(pm\d(_64)?|aggr_smem_size|current_graph_exec)$/;
