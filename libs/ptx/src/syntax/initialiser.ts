import type { Position } from '../errors';
import { LIMITS } from '../limits';
import { toBigInt, toNumber } from '../numeric/globals';
import { constantBits } from '../numeric/literals';
import { type Constant, parseConstant } from './constants';
import type { Declarator } from './declarator';
import type { Lexer } from './lexer';

/** An element that is an address, known only once the module is placed, or a part of a number. */
export interface InitialElement {
  readonly offset: number;
  /** The element's bits, or what is added to `symbol`. */
  readonly value: bigint;
  readonly symbol?: { readonly name: string; readonly position: Position };
  /** Picks one byte of the value, for addresses inside packed structs. */
  readonly mask?: bigint;
}

/** Neighbouring elements: `length` bytes of `bytes`, which has room to grow. */
interface Run {
  readonly offset: number;
  length: number;
  bytes: Uint8Array;
}

/** A gap of zeros up to this size costs less than a new run. */
const BRIDGED_BYTES = 256;

function addNumber(runs: Run[], { offset, value }: InitialElement, size: number): void {
  let run = runs.at(-1);
  if (!run || offset > run.offset + run.length + BRIDGED_BYTES) {
    runs.push((run = { offset, length: 0, bytes: new Uint8Array(size) }));
  }
  run.length = offset + size - run.offset;
  if (run.length > run.bytes.length) {
    const larger = new Uint8Array(2 * run.length);
    larger.set(run.bytes);
    run.bytes = larger;
  }
  storeBits(run.bytes, offset - run.offset, size, value);
}

export function storeBits(bytes: Uint8Array, offset: number, size: number, bits: bigint): void {
  for (let byte = 0; byte < size; byte++, bits >>= 8n)
    bytes[offset + byte] = toNumber(bits & 0xffn);
}

export interface Initialiser {
  /** The plain numbers, in runs, so that a table takes no more room than it has values. */
  readonly runs: readonly Run[];
  readonly elements: readonly InitialElement[];
  /** The end of the last element. */
  readonly end: number;
  /** The variable's size, which the initialiser decides when the outer extent is left open. */
  readonly size: number;
}

export function parseInitialiser(lexer: Lexer, declared: Declarator): Initialiser {
  const elementBytes = Math.ceil(declared.type.bits / 8);
  const extents = declared.vector > 1 ? [...declared.extents, declared.vector] : declared.extents;
  const strides = extents.map((_, level) =>
    extents.slice(level + 1).reduce((bytes, extent) => bytes * extent, elementBytes),
  );
  const elements: InitialElement[] = [];
  const runs: Run[] = [];
  let end = 0;

  const parseLevel = (level: number, start: number): number => {
    if (level === extents.length) {
      end = start + elementBytes;
      lexer.limit('the size of this initialiser', end, LIMITS.initialiserBytes);
      const element = parseElement(lexer, declared, start);
      if (element.symbol || element.mask) elements.push(element);
      else addNumber(runs, element, elementBytes);
      return elementBytes;
    }
    lexer.expect('{');
    const capacity = level === 0 && extents[0] === 0 ? Infinity : extents[level];
    let count = 0;
    lexer.each('}', () => {
      if (count >= capacity) lexer.fail(`${declared.name} has too many initial values`);
      parseLevel(level + 1, start + count++ * strides[level]);
    });
    return count * strides[level];
  };

  const size = Math.max(parseLevel(0, 0), declared.size);
  lexer.limit('the size of this variable', size, LIMITS.variableBytes);
  return { runs, elements, end, size };
}

function parseElement(lexer: Lexer, { type }: Declarator, offset: number): InitialElement {
  if (type.kind !== 'float' && lexer.isAtPlainItem())
    return { offset, value: toBigInt(lexer.next()) };
  if (atSymbol(lexer)) return { offset, ...parseAddress(lexer) };
  const constant: Constant = parseConstant(lexer);
  if (!lexer.accept('(')) return { offset, value: constantBits(constant, type) };
  const masked = atSymbol(lexer) ? parseAddress(lexer) : { value: parseConstant(lexer).value };
  lexer.expect(')');
  if (constant.value === 0n) lexer.fail('a mask must select a byte');
  return { offset, ...masked, mask: BigInt.asUintN(64, constant.value) };
}

function atSymbol(lexer: Lexer): boolean {
  return lexer.is('word') && !lexer.at('WARP_SZ');
}

function parseAddress(lexer: Lexer): Pick<InitialElement, 'symbol' | 'value'> {
  const { position } = lexer;
  let name = lexer.next();
  if (name === 'generic' && lexer.accept('(')) {
    name = lexer.take('word', 'a variable');
    lexer.expect(')');
  }
  const value = lexer.at('+') || lexer.at('-') ? parseConstant(lexer).value : 0n;
  return { symbol: { name, position }, value };
}
