import type { Handler } from '../compile/context';
import { asyncCopy } from './async-copy';
import { atomic } from './atomic';
import { BARRIER_HANDLERS } from './barrier';
import { BIT_HANDLERS } from './bits';
import { COMPARE_HANDLERS } from './compare';
import { CONTROL_HANDLERS } from './control';
import { convert } from './convert';
import { FLOAT_HANDLERS } from './float';
import { checkFloatForm } from './float-forms';
import { INTEGER_HANDLERS } from './integer';
import { MATRIX_HANDLERS } from './matrix';
import { MEMORY_HANDLERS } from './memory';
import { MOVE_HANDLERS } from './move';
import { VIDEO_HANDLERS } from './video';
import { WARP_HANDLERS } from './warp';
import { warpgroupMatrix } from './wgmma';
import { warpMatrix } from './wmma';

const CHECKED_FLOAT_HANDLERS = Object.fromEntries(
  Object.entries(FLOAT_HANDLERS).map(([opcode, handler]): [string, Handler] => [
    opcode,
    (c) => {
      checkFloatForm(c);
      handler(c);
    },
  ]),
);

/** For opcodes such as `add`, which the type sends to one family or the other. */
const BY_TYPE = Object.keys(FLOAT_HANDLERS)
  .filter((opcode) => opcode in INTEGER_HANDLERS)
  .map((opcode): [string, Handler] => [
    opcode,
    (c) => (c.peekType()?.kind === 'float' ? CHECKED_FLOAT_HANDLERS : INTEGER_HANDLERS)[opcode](c),
  ]);

/** Every opcode that is simulated. */
export const HANDLERS: ReadonlyMap<string, Handler> = new Map([
  ...Object.entries({
    ...INTEGER_HANDLERS,
    ...CHECKED_FLOAT_HANDLERS,
    ...BIT_HANDLERS,
    ...COMPARE_HANDLERS,
    ...VIDEO_HANDLERS,
    ...MOVE_HANDLERS,
    ...MEMORY_HANDLERS,
    ...WARP_HANDLERS,
    ...BARRIER_HANDLERS,
    ...CONTROL_HANDLERS,
    ...MATRIX_HANDLERS,
    wmma: warpMatrix,
    wgmma: warpgroupMatrix,
    cvt: convert,
    atom: atomic,
    red: atomic,
    cp: asyncCopy,
  }),
  ...BY_TYPE,
]);
