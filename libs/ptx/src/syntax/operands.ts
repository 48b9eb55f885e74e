import type { NameOperand, Operand } from './ast';
import { parseConstant } from './constants';
import type { Lexer } from './lexer';

export function parseName(lexer: Lexer): NameOperand {
  const negated = lexer.accept('!');
  const name = lexer.take('word', 'a name');
  const component = lexer.is('directive') ? lexer.next().slice(1) : undefined;
  return { kind: 'name', name, component, negated };
}

export function parseOperand(lexer: Lexer, opcode: string): Operand {
  if (lexer.accept('[')) return parseAddress(lexer);
  if (opcode === 'call' && lexer.accept('(')) {
    return { kind: 'list', items: lexer.list(')', () => parseScalar(lexer)) };
  }
  const first = parseValue(lexer);
  return lexer.accept('|') ? { kind: 'pair', items: [first, parseName(lexer)] } : first;
}

function parseValue(lexer: Lexer): Operand {
  if (!lexer.accept('{')) return parseScalar(lexer);
  return { kind: 'vector', items: lexer.list('}', () => parseScalar(lexer)) };
}

function atName(lexer: Lexer): boolean {
  return (lexer.is('word') && !lexer.at('WARP_SZ')) || (lexer.at('!') && lexer.isBeforeWord());
}

function parseOffset(lexer: Lexer): bigint | undefined {
  if (!lexer.at('+') && !lexer.at('-')) return undefined;
  return BigInt.asIntN(64, parseConstant(lexer).value);
}

function parseScalar(lexer: Lexer): Operand {
  if (lexer.at('-') && lexer.isBeforeWord()) {
    lexer.next();
    parseName(lexer);
    return { kind: 'opaque' };
  }
  if (!atName(lexer)) return { kind: 'constant', constant: parseConstant(lexer) };
  const name = parseName(lexer);
  if (lexer.accept('[')) {
    const index = parseAddress(lexer);
    const isConstant = index.kind === 'address' && !index.base;
    return isConstant ? { ...name, element: index.offset } : { kind: 'opaque' };
  }
  const offset = parseOffset(lexer);
  return offset === undefined ? name : { ...name, offset };
}

function parseAddress(lexer: Lexer): Operand {
  const base = atName(lexer) ? parseName(lexer) : undefined;
  const offset = base ? (parseOffset(lexer) ?? 0n) : parseConstant(lexer).value;
  if (lexer.accept(',')) {
    const [coordinates, more] = lexer.list(']', () => parseValue(lexer));
    return coordinates && !more
      ? { kind: 'address', base, offset, coordinates }
      : { kind: 'opaque' };
  }
  lexer.expect(']');
  return { kind: 'address', base, offset };
}
