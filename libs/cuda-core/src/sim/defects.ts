import type { ExecutionDefect } from '@warpline/ptx';

const KERNEL_DEFECTS = {
  'addresses-cut-to-32-bits': 'kernels lose the upper bits of large addresses',
  'lost-atomic-update': 'some atomic updates are lost',
  'barrier-does-not-wait': 'threads run straight through a block barrier',
  'wrong-shuffle-lane': 'a shuffle reads from the wrong lane',
  'ballot-drops-last-lane': 'a ballot leaves out the last lane',
  'unfused-fma': 'a fused multiply-add rounds twice',
  'flushed-subnormals': 'arithmetic flushes subnormal numbers to zero',
  'wrong-rounding': 'floating-point results are rounded the wrong way',
  'dropped-last-block': 'the last block of a grid does not run',
  'swapped-block-index': 'the axes of the block index are swapped',
  'shared-memory-leaks-between-blocks': "blocks see each other's shared memory",
  'local-memory-shared-between-threads': "threads see each other's local memory",
  'wrong-mul-hi': 'the high half of an integer product is wrong',
  'byte-loads-not-sign-extended': 'signed byte loads lose their sign',
} as const satisfies Record<ExecutionDefect, string>;

/** Every defect that a simulated machine can be given, with what it does. More may be added. */
export const DEFECTS: Readonly<Record<DefectName, string>> = {
  ...KERNEL_DEFECTS,
  'managed-address-differs': "the device has its own copy of a library's managed variables",
  'peer-copies-vanish': 'copies to or from a peer succeed and move nothing',
  'copy-offsets-wrap': 'copies and fills wrap round at 4 GiB into an allocation',
  'copy-tail-dropped': 'a copy of over 16 bytes leaves out those past the last multiple of 16',
  'fill-tail-dropped': 'a fill of over 16 bytes leaves out those past the last multiple of 16',
  'event-wait-ignored': 'a stream does not wait for an event',
  'stuck-memory-bit': 'bit 4 of byte 0x11234 of each device allocation is always set',
  'green-context-uses-every-sm': 'the kernels of a green context run on every SM',
  'graph-update-ignored': 'an updated graph replays its old work',
  'graph-edges-ignored': 'the nodes of a graph run in reverse order',
  'faults-not-reported': 'a kernel that faults just stops, with no error',
  'freed-memory-not-returned': 'freeing device memory does not make it available again',
  'eager-loading-ignored': 'the driver reports lazy loading whatever the environment says',
  'write-combined-mapping-lost': 'the device does not share write-combined memory with the host',
  'mapping-clears-neighbour': 'mapping virtual memory zeroes the last word before it',
  'old-mapping-lingers': 'an address that is mapped again still shows its old memory',
  'unmap-waits-for-kernels': 'unmapping waits for every running kernel',
  'read-only-ignored': 'a read-only mapping can be written',
  'exports-are-blank': 'exporting memory wipes it',
  'exports-die-with-maker': "exported memory is wiped when its maker's handle is released",
  'kernels-hang': 'no kernel ever ends',
};

/** The name of one of the {@link DEFECTS}. More may be added. */
export type DefectName =
  | ExecutionDefect
  | 'managed-address-differs'
  | 'peer-copies-vanish'
  | 'copy-offsets-wrap'
  | 'copy-tail-dropped'
  | 'fill-tail-dropped'
  | 'event-wait-ignored'
  | 'stuck-memory-bit'
  | 'green-context-uses-every-sm'
  | 'graph-update-ignored'
  | 'graph-edges-ignored'
  | 'faults-not-reported'
  | 'freed-memory-not-returned'
  | 'eager-loading-ignored'
  | 'write-combined-mapping-lost'
  | 'mapping-clears-neighbour'
  | 'old-mapping-lingers'
  | 'unmap-waits-for-kernels'
  | 'read-only-ignored'
  | 'exports-are-blank'
  | 'exports-die-with-maker'
  | 'kernels-hang';

/** A defect, and where it is. */
export interface Defect {
  /** What is wrong. */
  readonly name: DefectName;
  /** The ordinal of the device that has it. Without one, every device does. */
  readonly device?: number;
}

/** Whether it is the PTX executor that imitates a defect. */
export function isKernelDefect(name: DefectName): name is ExecutionDefect {
  return name in KERNEL_DEFECTS;
}
