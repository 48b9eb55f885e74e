import type { Instruction, Operand, Routine, Variable } from '../syntax/ast';
import { Scope } from '../syntax/scope';
import { type DataType, typeNamed } from '../syntax/types';
import { findProductTerms, type Product } from './products';

/** Names that no PTX can spell, for a product's saved factors and for negated operands. */
const SCRATCH_NAMES = ['#a', '#b', '#negatedA', '#negatedAddend'];
const [A, B, NEGATED_A, NEGATED_ADDEND] = SCRATCH_NAMES.map((name): Operand => ({
  kind: 'name',
  name,
}));

function typeOf({ instruction }: Product): DataType {
  return typeNamed(instruction.modifiers[instruction.modifiers.length - 1]);
}

function scratchRegisters(product: Product): Variable[] {
  const { position } = product.instruction;
  const shape = { vector: 1, align: 1, managed: false, opaque: false, extents: [], size: 0 };
  const type = typeOf(product);
  return SCRATCH_NAMES.map((name) => ({
    kind: 'variable',
    space: 'reg',
    name,
    type,
    position,
    ...shape,
  }));
}

/** Makes instructions that stand in for `original` and can also see the scratch registers. */
function rewriter(original: Instruction, scratch: readonly Variable[]) {
  const scope = new Scope(original.scope);
  for (const variable of scratch) scope.definitions.set(variable.name, variable);
  return (opcode: string, modifiers: readonly string[], ...operands: Operand[]): Instruction => ({
    ...original,
    scope,
    opcode,
    modifiers,
    operands,
  });
}

/**
 * Fuses multiplications into additions as ptxas does, so that results are the GPU's. The ISA allows
 * it when neither names a rounding mode. ptxas does it when every use of the product is such an
 * addition in the same basic block, and prefers the first operand when both are products.
 *
 * Returns what replaces each instruction that changes.
 */
export function contractProducts(routine: Routine): ReadonlyMap<number, readonly Instruction[]> {
  const replacements = new Map<number, Instruction[]>();
  const scratches = new Map<Product, Variable[]>();
  for (const [index, terms] of findProductTerms(routine)) {
    const side = terms.findIndex((term) => term && !term.product.escapes);
    const [term, addition] = [terms[side], routine.body?.[index]];
    if (!term || !addition) continue;
    const { product } = term;
    const type = typeOf(product);
    const movedAs = type.bits >= 32 && type.lanes === 1 ? type.name : `b${type.bits}`;
    const move = (make: ReturnType<typeof rewriter>, to: Operand, from: Operand) =>
      make('mov', [movedAs], to, from);

    const scratch = scratches.get(product) ?? scratchRegisters(product);
    scratches.set(product, scratch);
    const before = rewriter(product.instruction, scratch);
    const [, a, b] = product.instruction.operands;
    replacements.set(product.index, [move(before, A, a), move(before, B, b), product.instruction]);

    const make = rewriter(addition, scratch);
    const steps: Instruction[] = [];
    const negate = (from: Operand, into: Operand) => {
      steps.push(move(make, into, from), make('neg', [type.name], into, into));
      return into;
    };
    const subtracts = addition.opcode === 'sub';
    const other = addition.operands[2 - side];
    const factor = term.negated === (subtracts && side === 1) ? A : negate(A, NEGATED_A);
    const addend = subtracts && side === 0 ? negate(other, NEGATED_ADDEND) : other;
    steps.push(make('fma', ['rn', ...addition.modifiers], addition.operands[0], factor, B, addend));
    replacements.set(index, steps);
  }
  return replacements;
}
