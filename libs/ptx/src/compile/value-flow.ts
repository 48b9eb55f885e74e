// Reading memory that nothing has written is harmless until the value is used: correct kernels copy
// padding, and read ahead. So a register that is loaded gets a hidden companion, which says whether
// its value is such a one. Copies pass that on, to memory too, and only a use is a fault.
import { useUnwritten } from '../runtime/checks/memory-checks';
import type { Instruction, NameOperand, Routine } from '../syntax/ast';
import { type Context, PRED } from './context';
import { blockStarts, namesIn } from './products';

/** These pass a value on as it is. */
const COPIES = /^(mov|selp)$/;
/** These are often given parts that cannot reach the part of the result that is kept. */
const MIXERS = /^(mov|selp|shfl|prmt|shf|bfi|lop3|mma|wmma|wgmma|stmatrix|movmatrix)$/;
/** These act on their operands whatever becomes of the result. */
const ACTORS = /^(setp?|atom|red|bar|barrier|mbarrier|cp|brx|call)$/;

const textOf = (names: readonly NameOperand[]) => names.map(({ name }) => name);
const resultsOf = ({ operands }: Instruction) => operands.slice(0, 1).flatMap(namesIn);
const sourcesOf = ({ operands }: Instruction) => operands.slice(1).flatMap(namesIn);
const addressesOf = ({ operands }: Instruction) =>
  operands.flatMap((operand) => (operand.kind === 'address' && operand.base ? [operand.base] : []));
const isLoad = ({ opcode, modifiers }: Instruction) =>
  /^ldu?$/.test(opcode) && !modifiers.some((name) => /^(param|local)/.test(name));

/** Adds to a set all that can be reached from it along edges. */
function spread(names: Set<string>, edges: readonly (readonly [string, string])[]): void {
  const next = new Map<string, string[]>();
  for (const [from, to] of edges) (next.get(from) ?? next.set(from, []).get(from))?.push(to);
  for (const name of names) for (const to of next.get(name) ?? []) names.add(to);
}

function edgesOf(instruction: Instruction): [source: string, result: string][] {
  const results = textOf(resultsOf(instruction));
  return textOf(sourcesOf(instruction)).flatMap((source) =>
    results.map((result): [string, string] => [source, result]),
  );
}

/** What becomes of the values that a function loads. Registers are told apart by name alone. */
export class ValueFlow {
  /** Registers that reach a store, an address or a decision, with no choice or mixing on the way. */
  private readonly vital = new Set<string>();
  /** The results of each load that are sure to be used, and so can be reported at once. */
  private readonly usedAtOnce = new Map<Instruction, Set<string>>();
  private readonly followed = new Set<string>();

  constructor({ body = [] }: Routine) {
    const arithmetic = body.filter(({ opcode }) => opcode === 'mov' || !MIXERS.test(opcode));
    for (const instruction of body) {
      const isSink = instruction.opcode === 'st' || ACTORS.test(instruction.opcode);
      const names = [...addressesOf(instruction), ...(isSink ? sourcesOf(instruction) : [])];
      for (const { name } of names) this.vital.add(name);
    }
    const backwards = arithmetic.flatMap(edgesOf).map(([from, to]) => [to, from] as const);
    spread(this.vital, backwards);

    const starts = blockStarts(body);
    const loadedBy = new Map<string, Instruction>();
    body.forEach((instruction, index) => {
      if (starts.has(index)) loadedBy.clear();
      for (const { name } of instruction.guard ? [] : this.usesOf(instruction)) {
        this.usedAtOnce.get(loadedBy.get(name) as Instruction)?.add(name);
      }
      if (isLoad(instruction)) this.usedAtOnce.set(instruction, new Set());
      for (const { name } of resultsOf(instruction)) loadedBy.set(name, instruction);
    });

    const copies = body.filter(({ opcode }) => COPIES.test(opcode)).flatMap(edgesOf);
    const stored = body.filter(({ opcode }) => opcode === 'st').flatMap(sourcesOf);
    const wanted = new Set(textOf([...stored, ...body.flatMap((each) => this.usesOf(each))]));
    spread(
      wanted,
      copies.map(([from, to]) => [to, from]),
    );
    for (const [load, used] of this.usedAtOnce) {
      for (const { name } of resultsOf(load)) if (!used.has(name)) this.followed.add(name);
    }
    spread(this.followed, copies);
    for (const name of this.followed) if (!wanted.has(name)) this.followed.delete(name);
  }

  /** Whether the value that a load puts in a register is sure to be used. */
  isUsedAtOnce(load: Instruction, { name }: NameOperand): boolean {
    return this.usedAtOnce.get(load)?.has(name) ?? false;
  }

  /** The companion of an operand, if it has one. It is 0 unless the value was never written. */
  companionOf(c: Context, operand: NameOperand): string | undefined {
    const variable = this.followed.has(operand.name) ? c.definition(operand) : undefined;
    if (variable?.kind !== 'variable' || variable.vector > 1) return undefined;
    // A component of a scalar selects its bytes.
    const register = c.register({ kind: 'name', name: operand.name });
    return register && c.fn.registers.companionOf(register);
  }

  /** Compiles an instruction, with the checks of its operands before and the companions after. */
  compile(c: Context, handler: () => void): void {
    const { instruction } = c;
    const companions = (names: readonly NameOperand[]) =>
      names.flatMap((operand) => this.companionOf(c, operand) ?? []);
    for (const companion of companions(this.usesOf(instruction))) {
      c.emit(`if(${companion}!==0)${c.call(useUnwritten, 't', companion)}`);
    }
    const results = isLoad(instruction) ? [] : companions(resultsOf(instruction));
    let carried = '0';
    if (results.length > 0 && COPIES.test(c.opcode)) {
      const [a, b] = [1, 2].map((slot) =>
        instruction.operands.slice(slot, slot + 1).flatMap(namesIn),
      );
      // A value that is put together from parts counts as unwritten only if they all are.
      const all = (names: NameOperand[]) =>
        names.map((name) => this.companionOf(c, name) ?? '0').join('&&') || '0';
      carried = c.opcode === 'mov' ? all(a) : `${c.word(3, PRED)}?${all(a)}:${all(b)}`;
    }
    handler();
    for (const companion of results) c.emit(`${companion}=${carried}`);
  }

  private usesOf(instruction: Instruction): readonly NameOperand[] {
    const { opcode } = instruction;
    const isVital = resultsOf(instruction).some(({ name }) => this.vital.has(name));
    const computes = ACTORS.test(opcode) || (isVital && !MIXERS.test(opcode));
    return [...addressesOf(instruction), ...(computes ? sourcesOf(instruction) : [])];
  }
}
