import type { Definition, Instruction, NameOperand, Operand, Routine } from '../syntax/ast';

/** The result of a multiplication that names no rounding mode. */
export interface Product {
  readonly index: number;
  readonly instruction: Instruction;
  /** Whether anything but an addition that could absorb it may see it. */
  escapes: boolean;
}

/** A product as one register holds it, perhaps after a `mov` or `neg`. */
export interface Term {
  readonly product: Product;
  readonly negated: boolean;
}

const PLAIN_FLOAT = /^(ftz\.)?(b?f16(x2)?|f32|f64)$/;

/** The modifiers that a multiplication and an addition must share. */
function formOf({ modifiers }: Instruction): string {
  return modifiers.filter((modifier) => modifier !== 'sat').join('.');
}

/** The names among some operands. It runs for each instruction, and `flatMap` is ten times slower. */
export function namesIn(operands: readonly Operand[]): readonly NameOperand[] {
  const names: NameOperand[] = [];
  for (const operand of operands) {
    if (operand.kind === 'name') names.push(operand);
    else if ('items' in operand) for (const name of namesIn(operand.items)) names.push(name);
  }
  return names;
}

function isProduct({ opcode, modifiers, guard, operands }: Instruction): boolean {
  return (
    opcode === 'mul' && !guard && operands.length === 3 && PLAIN_FLOAT.test(modifiers.join('.'))
  );
}

export function blockStarts(body: readonly Instruction[]): Set<number> {
  const starts = new Set<number>();
  body.forEach(({ opcode, operands, scope }, index) => {
    if (!['bra', 'brx', 'ret', 'exit', 'call'].includes(opcode)) return;
    starts.add(index + 1);
    for (const { name } of namesIn(operands)) {
      const label = scope.find(name);
      if (label?.kind !== 'label') continue;
      for (const target of label.targets?.map((listed) => scope.find(listed)) ?? [label]) {
        if (target?.kind === 'label') starts.add(target.index);
      }
    }
  });
  return starts;
}

/** Follows products through each basic block. Gives the terms of each addition that has some. */
export function findProductTerms({ body = [], results, scope }: Routine) {
  const additions = new Map<number, (Term | undefined)[]>();
  if (!body.some(isProduct)) return additions;
  const starts = blockStarts(body);
  /** A number for each register, since scopes may reuse a name. */
  const keys = new Map<Definition | undefined, Map<string, number>>();
  let count = 0;
  const keyIn = (within: Instruction['scope'], name: string) => {
    const declaration = within.find(name);
    let members = keys.get(declaration);
    if (!members) keys.set(declaration, (members = new Map()));
    if (!members.has(name)) members.set(name, count++);
    return members.get(name) as number;
  };
  const readFromOtherBlocks = new Set(results.map(({ name }) => keyIn(scope, name)));
  const leftAtBlockEnds: [number, Term | undefined][] = [];
  /** What the present block has written. */
  const written = new Map<number, Term | undefined>();
  const endBlock = () => {
    for (const entry of written) leftAtBlockEnds.push(entry);
    written.clear();
  };

  body.forEach((instruction, index) => {
    if (starts.has(index)) endBlock();
    const { opcode, operands, guard } = instruction;
    const keyOf = ({ name }: NameOperand) => keyIn(instruction.scope, name);
    const destinations = namesIn(operands.slice(0, 1)).map(keyOf);
    const sources = namesIn(operands.slice(1)).map(keyOf);
    // A guarded write may leave the old value, and a call's first list may be its arguments.
    const kept = guard || opcode === 'call' ? destinations : [];
    const termOf = (operand?: Operand) =>
      operand?.kind === 'name' ? written.get(keyOf(operand)) : undefined;
    const terms = [termOf(operands[1]), termOf(operands[2])];

    const isAddition = (opcode === 'add' || opcode === 'sub') && operands.length === 3;
    const isCopy = (opcode === 'mov' || opcode === 'neg') && !guard && terms[0];
    const isAbsorbed = (term: Term) =>
      isAddition &&
      formOf(instruction) === formOf(term.product.instruction) &&
      terms[0]?.product !== terms[1]?.product;
    const passedOn = isCopy && operands[0].kind === 'name' ? terms[0] : undefined;
    for (const key of [...sources, ...kept]) {
      const term = written.get(key);
      if (!written.has(key)) readFromOtherBlocks.add(key);
      if (!term || term === passedOn) continue;
      term.product.escapes ||= kept.includes(key) || !terms.includes(term) || !isAbsorbed(term);
    }
    if (isAddition && terms.some(Boolean)) additions.set(index, terms);

    let result = passedOn && { ...passedOn, negated: passedOn.negated !== (opcode === 'neg') };
    if (isProduct(instruction) && operands[0].kind === 'name' && !operands[0].component) {
      result = { product: { index, instruction, escapes: false }, negated: false };
    }
    for (const key of destinations) written.set(key, result);
  });
  endBlock();
  for (const [key, term] of leftAtBlockEnds) {
    if (term && readFromOtherBlocks.has(key)) term.product.escapes = true;
  }
  return additions;
}
