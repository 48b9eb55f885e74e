import type { Instruction, Routine } from '../syntax/ast';
import { blockStarts } from './products';

/** Instructions that neither wait nor write memory, between a load and its store. */
const ARITHMETIC = /^(ld|mov|cvt|add|sub|mul|mad|fma|min|max|neg|and|or|xor|shl|shr)$/;
const PLAIN_ACCESS = /^(global|shared)\.[bfsu](32|64)$/;
const LONGEST_UPDATE = 8;

/** The register and the rest of the address, for a plain access of one value. */
function placeOf({ opcode, modifiers, guard, operands }: Instruction) {
  const address = operands.at(opcode === 'st' ? 0 : 1);
  if (guard || address?.kind !== 'address' || !PLAIN_ACCESS.test(modifiers.join('.')))
    return undefined;
  return {
    base: address.base?.name,
    rest: `${modifiers[0]} ${modifiers[1].slice(1)} ${address.offset}`,
  };
}

/**
 * The loads and stores of updates such as `y[i] += x`. Whatever races with such a load races with its
 * store too, so one check serves both.
 */
export function findUpdates({ body = [] }: Routine): ReadonlySet<Instruction> {
  const paired = new Set<Instruction>();
  const starts = blockStarts(body);
  body.forEach((store, index) => {
    const place = store.opcode === 'st' && placeOf(store);
    for (let at = index - 1; place && at >= 0 && index - at <= LONGEST_UPDATE; at--) {
      const earlier = body[at];
      const { opcode, operands, scope } = earlier;
      if (starts.has(at + 1) || scope !== store.scope || !ARITHMETIC.test(opcode)) return;
      if (operands[0]?.kind !== 'name' || operands[0].name === place.base) return;
      if (opcode !== 'ld') continue;
      const from = placeOf(earlier);
      if (!from) return;
      if (from.base === place.base && from.rest === place.rest)
        return void paired.add(earlier).add(store);
    }
  });
  return paired;
}
