import type { Position } from '../errors';
import { LIMITS } from '../limits';
import { parseCount } from './constants';
import type { Lexer } from './lexer';
import { type DataType, TYPES, typeNamed } from './types';

/** What a declaration says before its names. */
export interface Qualifiers {
  readonly type: DataType;
  /** Elements in a vector, or 1. */
  readonly vector: number;
  readonly align: number;
  readonly managed: boolean;
  /** A texture, sampler or surface reference. */
  readonly opaque: boolean;
}

/** One declared name. */
export interface Declarator extends Qualifiers {
  readonly name: string;
  readonly position: Position;
  /** Array extents, outermost first; 0 where left open. */
  readonly extents: readonly number[];
  readonly size: number;
}

const OPAQUE_TYPES = ['texref', 'samplerref', 'surfref'];
const POINTEE_SPACES = ['global', 'shared', 'const', 'local'];

export function parseQualifiers(lexer: Lexer): Qualifiers {
  let type: DataType | undefined;
  let [vector, align, managed, opaque, pointer] = [1, 1, false, false, false];
  while (lexer.is('directive')) {
    const at = lexer.position;
    const name = lexer.next().slice(1);
    if (name === 'align') {
      const value = parseCount(lexer);
      if (!Number.isInteger(Math.log2(value))) lexer.fail('alignment must be a power of two', at);
      // After .ptr, the alignment is that of the memory pointed at.
      if (!pointer) align = value;
    } else if (name === 'attribute') {
      lexer.expect('(');
      managed = lexer.list(')', () => parseAttribute(lexer)).includes('.managed');
    } else if (/^v[248]$/.test(name)) vector = Number(name[1]);
    else if (name === 'ptr') pointer = true;
    else if (OPAQUE_TYPES.includes(name)) [type, opaque] = [typeNamed('u64'), true];
    else if (!(pointer && POINTEE_SPACES.includes(name))) {
      type = TYPES.get(name) ?? lexer.fail(`.${name.slice(0, 40)} is not a type`, at);
    }
  }
  if (!type) return lexer.unexpected('a type');
  return { type, vector, align: Math.max(align, (type.bits / 8) * vector), managed, opaque };
}

export function parseAttribute(lexer: Lexer): string {
  const name = lexer.take('directive', 'an attribute');
  if (lexer.accept('(')) lexer.list(')', () => lexer.take('number', 'a number'));
  return name;
}

export function parseDeclarator(lexer: Lexer, qualifiers: Qualifiers): Declarator {
  const { position } = lexer;
  const name = lexer.take('word', 'a name');
  const extents: number[] = [];
  let size = Math.ceil(qualifiers.type.bits / 8) * qualifiers.vector;
  while (lexer.accept('[')) {
    const extent = lexer.at(']') ? 0 : parseCount(lexer);
    size *= extent;
    lexer.limit('the number of dimensions', extents.push(extent), LIMITS.nesting);
    lexer.limit('the size of this variable', size, LIMITS.variableBytes);
    lexer.expect(']');
  }
  return { ...qualifiers, name, position, extents, size };
}
