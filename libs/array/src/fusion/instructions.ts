/**
 * How each elementwise operation is written in PTX. `$0` is the result, `$1` and on are the inputs,
 * `$t` is their type (f32, f64, s32, u32, s64 or u64) and `$n` its bits. `%p`, `%q` and `%t$n` are
 * scratch registers. Where the types need different code, it is listed by their first letter.
 */
type Template = string | { readonly f?: string; readonly s?: string; readonly u?: string };

/** Calls the function in `kernels/math.cu` that is named for the operation and the type. */
export const CALL = 'call';

const integer = (code: string) => ({ s: code, u: code });
// Without a rounding mode, ptxas would contract a product and a sum, and fusing would change results.
const rounded = (name: string, whole = name) => ({
  f: `${name}.rn.$t $0, $1, $2`,
  ...integer(`${whole}.$t $0, $1, $2`),
});
const test = (code: string) => `${code}; selp.u32 $0, 1, 0, %p`;
const compare = (how: string) => test(`setp.${how}.$t %p, $1, $2`);
const round = (mode: string) => ({ f: `cvt.${mode}.$t.$t $0, $1`, ...integer('mov.b$n $0, $1') });
const classify = (what: string, others: number) => ({
  f: test(`testp.${what}.$t %p, $1`),
  ...integer(`mov.u32 $0, ${others}`),
});
/** PTX's own `max` and `min` drop a NaN. */
const extreme = (name: string, how: string) => ({
  f: `setp.${how}.$t %p, $1, $2; setp.nan.or.$t %q, $1, $1, %p; selp.$t $0, $1, $2, %q`,
  ...integer(`${name}.$t $0, $1, $2`),
});
/** A count that is negative or too large shifts every bit out, as in NumPy. */
const shift = (code: string) =>
  `min.u$n %t$n, $2, 64; cvt.u32.u$n %t32, %t$n; ${code} $0, $1, %t32`;

export const INSTRUCTIONS = {
  add: rounded('add'),
  subtract: rounded('sub'),
  multiply: rounded('mul', 'mul.lo'),
  divide: 'div.rn.$t $0, $1, $2',
  reciprocal: 'rcp.rn.$t $0, $1',
  sqrt: 'sqrt.rn.$t $0, $1',
  negative: { f: 'neg.$t $0, $1', ...integer('neg.s$n $0, $1') },
  abs: { f: 'abs.$t $0, $1', s: 'abs.$t $0, $1', u: 'mov.b$n $0, $1' },
  copysign: 'copysign.$t $0, $2, $1',
  signbit: test('setp.lt.s$n %p, $1, 0'),
  maximum: extreme('max', 'gt'),
  minimum: extreme('min', 'lt'),
  ceil: round('rpi'),
  floor: round('rmi'),
  round: round('rni'),
  trunc: round('rzi'),
  isnan: classify('notanumber', 0),
  isinf: classify('infinite', 0),
  isfinite: classify('finite', 1),
  equal: compare('eq'),
  notEqual: { f: compare('neu'), ...integer(compare('ne')) },
  less: compare('lt'),
  lessEqual: compare('le'),
  greater: compare('gt'),
  greaterEqual: compare('ge'),
  and: 'and.b$n $0, $1, $2',
  or: 'or.b$n $0, $1, $2',
  xor: 'xor.b$n $0, $1, $2',
  shiftLeft: shift('shl.b$n'),
  shiftRight: shift('shr.$t'),
  /** The condition comes last. */
  where: 'setp.ne.u32 %p, $3, 0; selp.b$n $0, $1, $2, %p',
  /** Wraps a negative index. One that is out of range is reported, and becomes 0. */
  index: `setp.lt.s64 %p, $1, 0; selp.s64 %t64, $2, 0, %p; add.s64 $0, $1, %t64;
    setp.ge.u64 %p, $0, $2; add.s64 %t64, $2, 1; @%p st.global.v2.s64 [%fault], {$1, %t64};
    @%p mov.s64 $0, 0`,
  ...calls('acos', 'acosh', 'asin', 'asinh', 'atan', 'atan2', 'atanh', 'cos', 'cosh', 'erf', 'exp'),
  ...calls('expm1', 'floorDivide', 'hypot', 'log', 'log10', 'log1p', 'log2', 'logaddexp', 'pow'),
  ...calls('random', 'remainder', 'sin', 'sinh', 'tan', 'tanh'),
} satisfies Record<string, Template>;

function calls<Name extends string>(...names: Name[]): Record<Name, string> {
  return Object.fromEntries(names.map((name) => [name, CALL])) as Record<Name, string>;
}

/** The last three change the type: by value, by bits, and by reading at an address. */
export type Instruction = keyof typeof INSTRUCTIONS | 'cast' | 'bitcast' | 'gather';
