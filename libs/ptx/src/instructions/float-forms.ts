import type { Context } from '../compile/context';

const ROUND = '(rn|rz|rm|rp)';
const HALF_ROUND = '( rn)?';
const EXTREME = '( NaN)?( xorsign abs)?';

/** The modifiers that the ISA gives an opcode, for f32, f64, f16 and bf16. Null is no such type. */
const FORMS: Record<string, readonly (string | null)[]> = {
  'add sub mul': [
    `( ${ROUND})?( ftz)?( sat)?`,
    `( ${ROUND})?`,
    `${HALF_ROUND}( ftz)?( sat)?`,
    HALF_ROUND,
  ],
  fma: [` ${ROUND}( ftz)?( sat)?`, ` ${ROUND}`, ' rn( ftz)?( sat| relu)?', ` ${ROUND}( relu)?`],
  mad: [` ${ROUND}( ftz)?( sat)?`, ` ${ROUND}`, null, null],
  div: [` (approx|full|${ROUND})( ftz)?`, ` ${ROUND}`, null, null],
  rcp: [` (approx|${ROUND})( ftz)?`, ` approx ftz| ${ROUND}( ftz)?`, null, null],
  sqrt: [` (approx|${ROUND})( ftz)?`, ` ${ROUND}`, null, null],
  rsqrt: [' approx( ftz)?', ' approx( ftz)?', null, null],
  'sin cos lg2': [' approx( ftz)?', null, null, null],
  ex2: [' approx( ftz)?', null, ' approx', ' approx ftz'],
  tanh: [' approx', null, ' approx', ' approx'],
  'neg abs': ['( ftz)?', '', '( ftz)?', ''],
  'min max': [`( ftz)?${EXTREME}`, '', `( ftz)?${EXTREME}`, EXTREME],
};

const TYPES = ['f32', 'f64', 'f16', 'bf16'];
/** ptxas takes modifiers in any order, so they are put in this one. */
const ORDER = 'approx full rn rz rm rp ftz sat relu NaN xorsign abs'.split(' ');

const PATTERNS = new Map(
  Object.entries(FORMS).flatMap(([opcodes, forms]) => {
    const patterns = forms.map((form) => (form === null ? null : new RegExp(`^(${form})$`)));
    return opcodes.split(' ').map((opcode) => [opcode, patterns] as const);
  }),
);

/**
 * Refuses floating-point forms that do not exist, such as `div.f32` with no rounding. The handlers
 * share their modifiers, and would give such a form a meaning where no GPU would load it.
 */
export function checkFloatForm(c: Context): void {
  const patterns = PATTERNS.get(c.opcode);
  if (!patterns) return;
  const type = c.peekType()?.name ?? '';
  const modifiers = c.instruction.modifiers
    .filter((modifier) => modifier !== type)
    .sort((a, b) => ORDER.indexOf(a) - ORDER.indexOf(b));
  const pattern = patterns[TYPES.indexOf(type.replace('x2', ''))];
  if (!pattern?.test(['', ...modifiers].join(' '))) c.unsupported();
}
