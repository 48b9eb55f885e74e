import { refusal, toOptions } from '../checks';
import {
  type DType,
  DTYPES,
  fits,
  isFloat,
  isInteger,
  limitsOf,
  promote,
  type Scalar,
  toDType,
  unsignedOf,
} from '../dtype';
import type { Instruction } from '../fusion/instructions';
import { engineOf, NDArray, type Operand } from '../ndarray';
import {
  apply,
  bitcast,
  cast,
  combine,
  commonDType,
  nodeOf,
  takesScalars,
  wrongArray,
} from './apply';
import { copyOf } from './dense';

/** A function of each element. */
export type Unary = (x: NDArray) => NDArray;
/** A function of each pair of elements, with broadcasting and type promotion. */
export type Binary = (a: Operand, b: Operand) => NDArray;

/** The dtype to compute in, given that of the operands, or nothing where they are refused. */
type Rule = (dtype: DType) => DType | undefined;

const any: Rule = (dtype) => dtype;
const numbers: Rule = (dtype) => (dtype === 'bool' ? undefined : dtype);
const counts: Rule = (dtype) => (dtype === 'bool' ? 'int8' : dtype);
const bits: Rule = (dtype) => (isFloat(dtype) ? undefined : dtype);
const shifts: Rule = (dtype) => bits(dtype) && counts(dtype);
const floats: Rule = (dtype) => (isFloat(dtype) ? dtype : promote(dtype, 'float16'));
const ratios: Rule = (dtype) => (isFloat(dtype) ? dtype : 'float64');
const truths: Rule = () => 'bool';

const isWhole = (value: Operand): value is Scalar =>
  typeof value === 'bigint' || Number.isInteger(value);

function refused(name: string, ...operands: Operand[]): never {
  throw refusal(`${name} is not defined for ${operands.join(' and ')}`);
}

function unary(instruction: Instruction, rule: Rule, result?: DType): Unary {
  return (x) => {
    const dtype = rule(x.dtype) ?? refused(instruction, x);
    return apply(instruction, dtype, result ?? dtype, x);
  };
}

function pairwise(operation: Binary): Binary {
  takesScalars.add(operation);
  return operation;
}

function binary(instruction: Instruction, rule: Rule, ofBools = instruction): Binary {
  return pairwise((a, b) => {
    const dtype = rule(commonDType(a, b)) ?? refused(instruction, a, b);
    const inputs = [nodeOf(a, dtype), nodeOf(b, dtype)];
    return combine(engineOf(a, b), dtype === 'bool' ? ofBools : instruction, dtype, inputs);
  });
}

function comparison(instruction: Instruction): Binary {
  return pairwise((a, b) => {
    const dtype = commonDType(a, b);
    const scalar = a instanceof NDArray ? b : a;
    // A scalar that is out of range is simply unequal to every element.
    if (!(scalar instanceof NDArray) && !fits(scalar, dtype)) {
      const beyond = Number(scalar) < 0 ? -Infinity : Infinity;
      return apply(
        instruction,
        'float64',
        'bool',
        ...[a, b].map((x) => (x === scalar ? beyond : x)),
      );
    }
    const exact = apply(instruction, dtype, 'bool', a, b);
    if (dtype !== 'float64' || ![a, b].every((x) => x instanceof NDArray && isInteger(x.dtype)))
      return exact;
    // uint64 beside a signed type: where float64 cannot tell them apart, neither is negative.
    return where(
      apply('equal', dtype, 'bool', a, b),
      apply(instruction, 'uint64', 'bool', a, b),
      exact,
    );
  });
}

/** `a + b`. */
export const add = binary('add', any, 'or');
/** `a - b`. */
export const subtract = binary('subtract', numbers);
/** `a * b`. */
export const multiply = binary('multiply', any, 'and');
/** `a / b`. Integers give float64. */
export const divide = binary('divide', ratios);
/** Short for `subtract`. */
export const sub = subtract;
/** Short for `multiply`. */
export const mul = multiply;
/** Short for `divide`. */
export const div = divide;
/** `a / b`, rounded down. An integer over 0 is 0. */
export const floorDivide = binary('floorDivide', counts);
/** What `floorDivide` leaves. It has the sign of `b`. */
export const remainder = binary('remainder', counts);
/** `a ** b`. A negative power of an integer is rounded toward zero. */
export const pow = binary('pow', counts);
/** The greater, or NaN if either is. */
export const maximum = binary('maximum', any);
/** The lesser, or NaN if either is. */
export const minimum = binary('minimum', any);
/** The angle of the point whose y is `a` and whose x is `b`. */
export const atan2 = binary('atan2', floats);
/** `sqrt(a * a + b * b)`, without overflow. */
export const hypot = binary('hypot', floats);
/** `log(exp(a) + exp(b))`, without overflow. */
export const logaddexp = binary('logaddexp', floats);
/** `a` with the sign of `b`. */
export const copysign = binary('copysign', floats);

/** `a === b`. */
export const equal = comparison('equal');
/** `a !== b`. */
export const notEqual = comparison('notEqual');
/** `a < b`. */
export const less = comparison('less');
/** `a <= b`. */
export const lessEqual = comparison('lessEqual');
/** `a > b`. */
export const greater = comparison('greater');
/** `a >= b`. */
export const greaterEqual = comparison('greaterEqual');

/** Whether both are nonzero. */
export const logicalAnd = binary('and', truths);
/** Whether either is nonzero. */
export const logicalOr = binary('or', truths);
/** Whether exactly one is nonzero. */
export const logicalXor = binary('xor', truths);
/** `a & b`. */
export const bitwiseAnd = binary('and', bits);
/** `a | b`. */
export const bitwiseOr = binary('or', bits);
/** `a ^ b`. */
export const bitwiseXor = binary('xor', bits);
/** `a << b`. */
export const bitwiseLeftShift = binary('shiftLeft', shifts);
/** `a >> b`, which keeps the sign of a signed dtype. */
export const bitwiseRightShift = binary('shiftRight', shifts);

/** `-x`. */
export const negative = unary('negative', numbers);
/** The magnitude. */
export const abs = unary('abs', any);
/** `1 / x`. Integers give float64. */
export const reciprocal = unary('reciprocal', ratios);
/** Rounded up. */
export const ceil = unary('ceil', any);
/** Rounded down. */
export const floor = unary('floor', any);
/** Rounded to the nearest integer, with ties going to even. */
export const round = unary('round', any);
/** Rounded toward zero. */
export const trunc = unary('trunc', any);
/** Whether it is NaN. */
export const isnan = unary('isnan', any, 'bool');
/** Whether it is infinite. */
export const isinf = unary('isinf', any, 'bool');
/** Whether it is neither NaN nor infinite. */
export const isfinite = unary('isfinite', any, 'bool');
/** Whether its sign bit is set, as that of -0 is. */
export const signbit = unary('signbit', floats, 'bool');

/** The square root. */
export const sqrt = unary('sqrt', floats);
/** `e ** x`. */
export const exp = unary('exp', floats);
/** `exp(x) - 1`, accurate near 0. */
export const expm1 = unary('expm1', floats);
/** The natural logarithm. */
export const log = unary('log', floats);
/** `log(1 + x)`, accurate near 0. */
export const log1p = unary('log1p', floats);
/** The logarithm to base 2. */
export const log2 = unary('log2', floats);
/** The logarithm to base 10. */
export const log10 = unary('log10', floats);
/** The error function. */
export const erf = unary('erf', floats);
/** The sine. */
export const sin = unary('sin', floats);
/** The inverse sine. */
export const asin = unary('asin', floats);
/** The hyperbolic sine. */
export const sinh = unary('sinh', floats);
/** The inverse hyperbolic sine. */
export const asinh = unary('asinh', floats);
/** The cosine. */
export const cos = unary('cos', floats);
/** The inverse cosine. */
export const acos = unary('acos', floats);
/** The hyperbolic cosine. */
export const cosh = unary('cosh', floats);
/** The inverse hyperbolic cosine. */
export const acosh = unary('acosh', floats);
/** The tangent. */
export const tan = unary('tan', floats);
/** The inverse tangent. */
export const atan = unary('atan', floats);
/** The hyperbolic tangent. */
export const tanh = unary('tanh', floats);
/** The inverse hyperbolic tangent. */
export const atanh = unary('atanh', floats);

/** The same values, in memory of their own once evaluated. */
export const copy: Unary = copyOf;
/** `+x`. */
export const positive: Unary = copyOf;
/** Whether it is zero. */
export const logicalNot: Unary = (x) => logicalXor(x, true);
/** `~x`. */
export const bitwiseInvert: Unary = (x) => {
  if (isFloat(x.dtype)) refused('bitwiseInvert', x);
  return bitwiseXor(
    x,
    x.dtype === 'bool' || (DTYPES[x.dtype].kind === 'int' ? -1 : limitsOf(x.dtype)[1]),
  );
};
/** `x * x`. */
export const square: Unary = (x) => binary('multiply', counts)(x, x);
/** -1, 0 or 1, or NaN for NaN. */
export const sign: Unary = (x) => {
  const dtype = numbers(x.dtype) ?? refused('sign', x);
  return where(isnan(x), x, subtract(cast(greater(x, 0), dtype), cast(less(x, 0), dtype)));
};

/** The float that follows `a` on the way to `b`. */
export const nextafter = pairwise((a, b) => {
  const dtype = floats(commonDType(a, b)) as DType;
  const [from, to] = [a, b].map((x) => new NDArray(engineOf(a, b), nodeOf(x, dtype)));
  const size = bitcast(abs(from), unsignedOf(dtype));
  const zero = equal(from, 0);
  const outward = logicalOr(zero, equal(less(from, to), greater(from, 0)));
  const moved = bitcast(where(outward, add(size, 1), subtract(size, 1)), dtype);
  const differ = logicalOr(less(from, to), greater(from, to));
  return where(differ, copysign(moved, where(zero, to, from)), where(isnan(from), from, to));
});

/** `a` where the condition holds, and `b` elsewhere. */
export function where(condition: NDArray, a: Operand, b: Operand): NDArray {
  if (condition.dtype !== 'bool') throw wrongArray('The condition', 'of bool', condition);
  const dtype = commonDType(a, b);
  const inputs = [nodeOf(a, dtype), nodeOf(b, dtype), condition.node];
  return combine(engineOf(condition, a, b), 'where', dtype, inputs);
}

/** Each element held between two bounds, of which either may be left out. */
export function clip(x: NDArray, bounds?: { min?: Operand; max?: Operand }): NDArray {
  const { min, max } = toOptions(bounds, 'min', 'max');
  const [least, most] = limitsOf(x.dtype);
  // A scalar bound beyond the dtype's own holds nothing back.
  const low = min === undefined || (isWhole(min) && min < least) ? copyOf(x) : maximum(x, min);
  return max === undefined || (isWhole(max) && max > most) ? low : minimum(low, max);
}

/** The values in another dtype. Floats are rounded toward zero for integers, and integers wrap. */
export function astype(x: NDArray, dtype: DType): NDArray {
  return toDType(dtype) === x.dtype && x.node.storage?.mutable ? copyOf(x) : cast(x, dtype);
}
