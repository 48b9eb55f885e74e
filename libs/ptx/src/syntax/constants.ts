import { LIMITS } from '../limits';
import type { Lexer } from './lexer';

/** A literal. Hexadecimal floats keep their bits, because a NaN's payload matters. */
export type Constant =
  | { readonly kind: 'integer'; readonly value: bigint; readonly unsigned?: boolean }
  | { readonly kind: 'f32' | 'f64'; readonly value: bigint };

const INTEGER = /^(?:0x[\da-f]{1,32}|0b[01]{1,128}|0[0-7]{0,43}|[1-9]\d{0,39})u?$/i;
const PRECEDENCE = new Map(
  ['||', '&&', '|', '^', '&', '== !=', '< > <= >=', '<< >>', '+ -', '* / %'].flatMap(
    (operators, level) => operators.split(' ').map((operator) => [operator, level] as const),
  ),
);
const view = new DataView(new ArrayBuffer(8));

/** The value of a constant as a double. */
export function numberOf({ kind, value }: Constant): number {
  if (kind === 'integer') return Number(value);
  view.setBigUint64(0, value);
  return kind === 'f32' ? view.getFloat32(4) : view.getFloat64(0);
}

function double(value: number): Constant {
  view.setFloat64(0, value);
  return { kind: 'f64', value: view.getBigUint64(0) };
}

function integer(value: bigint | boolean, unsigned = false): Constant {
  const wrap = unsigned ? BigInt.asUintN : BigInt.asIntN;
  return { kind: 'integer', value: wrap(64, BigInt(value)), unsigned };
}

function parseLiteral(lexer: Lexer): Constant {
  const at = lexer.position;
  if (lexer.accept('WARP_SZ')) return integer(32n);
  const text = lexer.take('number', 'a number');
  if (INTEGER.test(text)) {
    const value = BigInt(text.replace(/u$/i, '').replace(/^0(?=\d)/, '0o'));
    if (value >= 2n ** 64n) lexer.fail(`${text} does not fit in 64 bits`, at);
    return integer(value, /u$/i.test(text) || value >= 2n ** 63n);
  }
  if (/^0f[\da-f]{8}$/i.test(text)) return { kind: 'f32', value: BigInt(`0x${text.slice(2)}`) };
  if (/^0d[\da-f]{16}$/i.test(text)) return { kind: 'f64', value: BigInt(`0x${text.slice(2)}`) };
  if (/^\d*[.e]/i.test(text) && !Number.isNaN(Number(text))) return double(Number(text));
  return lexer.fail(`'${text.slice(0, 40)}' is not a number`, at);
}

function parseUnary(lexer: Lexer, depth: number): Constant {
  lexer.limit('the nesting of this expression', depth, LIMITS.nesting);
  if (lexer.accept('(')) {
    if (lexer.at('.s64') || lexer.at('.u64')) {
      const unsigned = lexer.next() === '.u64';
      lexer.expect(')');
      return integer(parseUnary(lexer, depth + 1).value, unsigned);
    }
    const inner = parseConstant(lexer, depth + 1);
    lexer.expect(')');
    return inner;
  }
  if (!['-', '+', '!', '~'].includes(lexer.text)) return parseLiteral(lexer);
  const operator = lexer.next();
  const operand = parseUnary(lexer, depth + 1);
  if (operator === '+') return operand;
  if (operand.kind !== 'integer') {
    if (operator !== '-') lexer.fail(`'${operator}' needs an integer`);
    return { ...operand, value: operand.value ^ (operand.kind === 'f32' ? 1n << 31n : 1n << 63n) };
  }
  if (operator === '-') return integer(-operand.value, operand.unsigned);
  return operator === '!' ? integer(!operand.value) : integer(~operand.value, true);
}

function compare<T>(operator: string, a: T, b: T): boolean | undefined {
  return { '==': a === b, '!=': a !== b, '<': a < b, '>': a > b, '<=': a <= b, '>=': a >= b }[
    operator
  ];
}

function combine(lexer: Lexer, operator: string, left: Constant, right: Constant): Constant {
  if (left.kind !== 'integer' || right.kind !== 'integer') {
    const [a, b] = [numberOf(left), numberOf(right)];
    const result = { '+': a + b, '-': a - b, '*': a * b, '/': a / b }[operator];
    if (result !== undefined) return double(result);
    return integer(compare(operator, a, b) ?? lexer.fail(`'${operator}' needs integers`));
  }
  if (operator === '<<') return integer(left.value << (right.value & 63n), left.unsigned);
  if (operator === '>>') return integer(left.value >> (right.value & 63n), left.unsigned);
  const unsigned = left.unsigned || right.unsigned || operator === '%';
  const [a, b] = [integer(left.value, unsigned).value, integer(right.value, unsigned).value];
  if (operator === '/' || operator === '%') {
    if (b === 0n) lexer.fail('a constant is divided by zero');
    return integer(operator === '/' ? a / b : a % b, unsigned);
  }
  const result = { '+': a + b, '-': a - b, '*': a * b, '&': a & b, '|': a | b, '^': a ^ b }[
    operator
  ];
  if (result !== undefined) return integer(result, unsigned);
  return integer(compare(operator, a, b) ?? Boolean(operator === '&&' ? a && b : a || b));
}

function parseBinary(lexer: Lexer, lowest: number, depth: number): Constant {
  let left = parseUnary(lexer, depth);
  for (;;) {
    const level = PRECEDENCE.get(lexer.text) ?? -1;
    if (level < lowest) return left;
    left = combine(lexer, lexer.next(), left, parseBinary(lexer, level + 1, depth + 1));
  }
}

/** Reads and evaluates a constant expression. */
export function parseConstant(lexer: Lexer, depth = 0): Constant {
  const condition = parseBinary(lexer, 0, depth);
  if (!lexer.accept('?')) return condition;
  const whenTrue = parseConstant(lexer, depth + 1);
  lexer.expect(':');
  const whenFalse = parseConstant(lexer, depth + 1);
  return condition.value ? whenTrue : whenFalse;
}

/** Reads a literal size, count or index. */
export function parseCount(lexer: Lexer): number {
  const at = lexer.position;
  const { kind, value } = parseLiteral(lexer);
  if (kind !== 'integer') lexer.fail('expected a whole number', at);
  lexer.limit('this number', Number(value), Number.MAX_SAFE_INTEGER);
  return Number(value);
}
