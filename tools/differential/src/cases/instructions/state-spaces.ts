import { CELL_BYTES } from '../instruction-case';
import { THREADS_PER_BLOCK } from '../operand-table';

const shared = `.shared .align 16 .b8 tile[${THREADS_PER_BLOCK * CELL_BYTES}];
  mov.u64 %w0, tile; mad.wide.u32 %w0, %thread, ${CELL_BYTES}, %w0;`;
const local = `.local .align 16 .b8 frame[${CELL_BYTES}]; mov.u64 %w0, frame;`;

/** Memory that a thread has to itself. */
export interface Place {
  label: string;
  /** The state space's suffix, empty for a generic address. */
  space: string;
  /** Leaves the address in `%w0`. */
  setup: string;
}

export const GLOBAL: Place = { label: 'global', space: '.global', setup: 'mov.u64 %w0, %cell;' };
export const SHARED: Place = { label: 'shared', space: '.shared', setup: shared };
export const LOCAL: Place = { label: 'local', space: '.local', setup: local };

export const generic = ({ label, space, setup }: Place): Place => ({
  label: `generic to ${label}`,
  space: '',
  setup: `${setup} cvta${space}.u64 %w0, %w0;`,
});
