import { B32, type Context, type Handler } from '../compile/context';
import {
  applyToLanes,
  LANE_ARITHMETIC,
  LANE_COMPARISONS,
  type LaneOperation,
} from '../numeric/packed-lanes';
import type { Operand } from '../syntax/ast';

/** Splits `a.b3210` into its register and its lane numbers, lowest lane first. */
function withSelector(c: Context, slot: number, lanes: number): [Operand, number[]] {
  const operand = c.operand(slot);
  if (operand.kind !== 'name' || !operand.component) {
    return [operand, Array.from({ length: lanes }, (_, lane) => (slot === 2 ? lanes : 0) + lane)];
  }
  const letter = lanes === 4 ? 'b' : 'h';
  const digits = slot === 0 ? `[0-${lanes - 1}]{1,${lanes}}` : `[0-${2 * lanes - 1}]{${lanes}}`;
  if (!new RegExp(`^${letter}${digits}$`).test(operand.component)) c.unsupported('this selector');
  return [
    { ...operand, component: undefined },
    [...operand.component.slice(1)].map(Number).reverse(),
  ];
}

const simd: Handler = (c) => {
  const lanes = Number(c.opcode.at(-1));
  const bits = 32 / lanes;
  const name = c.opcode.slice(0, -1);
  const arithmetic = name === 'vset' ? undefined : LANE_ARITHMETIC[name];
  const takeSigned = () => c.type(/^[us]32$/).kind === 'signed';
  const lowest = arithmetic && takeSigned() ? -(2 ** (bits - 1)) : 0;
  const [[destination, written], [a, aPicks], [b, bPicks]] = [0, 1, 2].map((slot) =>
    withSelector(c, slot, lanes),
  );
  const operation: LaneOperation = {
    bits,
    apply: arithmetic ?? c.pick(LANE_COMPARISONS) ?? c.unsupported(),
    first: { picks: aPicks, signed: takeSigned() },
    second: { picks: bPicks, signed: takeSigned() },
    written,
    bounds: c.flag('sat') ? [lowest, lowest + 2 ** bits - 1] : undefined,
    accumulates: c.flag('add'),
  };
  c.set(destination, B32, c.call(applyToLanes, operation, c.word(a), c.word(b), c.word(3)));
};

/** The two- and four-lane video instructions, behind intrinsics such as `__vabsdiffu4`. */
export const VIDEO_HANDLERS: Record<string, Handler> = Object.fromEntries(
  [...Object.keys(LANE_ARITHMETIC), 'vset'].flatMap((name) => [
    [`${name}2`, simd],
    [`${name}4`, simd],
  ]),
);
