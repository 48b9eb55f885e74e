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

/** The registers that an instruction names, by their parts in it. */
interface Roles {
  readonly results: readonly NameOperand[];
  readonly sources: readonly NameOperand[];
  readonly addresses: readonly NameOperand[];
}

function rolesOf({ operands }: Instruction): Roles {
  const addresses: NameOperand[] = [];
  for (const each of operands) if (each.kind === 'address' && each.base) addresses.push(each.base);
  return { results: namesIn(operands.slice(0, 1)), sources: namesIn(operands.slice(1)), addresses };
}

const isLoad = ({ opcode, modifiers }: Instruction) =>
  (opcode === 'ld' || opcode === 'ldu') && !modifiers.some((name) => /^(param|local)/.test(name));

/** For each register, the lists of those that it leads to. */
class Edges {
  private readonly lists = new Map<string, (readonly NameOperand[])[]>();

  add(from: readonly NameOperand[], to: readonly NameOperand[]): void {
    for (const { name } of from) if (!this.lists.get(name)?.push(to)) this.lists.set(name, [to]);
  }

  /** Adds to a set all that can be reached from it. */
  spread(names: Set<string>): void {
    for (const name of names) for (const list of this.lists.get(name) ?? []) addAll(names, list);
  }
}

function addAll(names: Set<string>, operands: readonly NameOperand[]): void {
  for (const { name } of operands) names.add(name);
}

/** What becomes of the values that a function loads. Registers are told apart by name alone. */
export class ValueFlow {
  /** Registers that reach a store, an address or a decision, with no choice or mixing on the way. */
  private readonly vital = new Set<string>();
  /** The results of each load that are sure to be used, and so can be reported at once. */
  private readonly usedAtOnce = new Map<Instruction, Set<string>>();
  private readonly followed = new Set<string>();

  constructor({ body = [] }: Routine) {
    const roles = body.map(rolesOf);
    const [computedFrom, copiedFrom, copiedTo] = [new Edges(), new Edges(), new Edges()];
    const wanted = new Set<string>();
    body.forEach(({ opcode }, index) => {
      const { results, sources, addresses } = roles[index];
      addAll(this.vital, addresses);
      if (opcode === 'st' || ACTORS.test(opcode)) addAll(this.vital, sources);
      if (opcode === 'st') addAll(wanted, sources);
      if (opcode === 'mov' || !MIXERS.test(opcode)) computedFrom.add(results, sources);
      if (!COPIES.test(opcode)) return;
      copiedFrom.add(results, sources);
      copiedTo.add(sources, results);
    });
    computedFrom.spread(this.vital);

    const starts = blockStarts(body);
    const loadedBy = new Map<string, Set<string> | undefined>();
    body.forEach((instruction, index) => {
      if (starts.has(index)) loadedBy.clear();
      const uses = this.usesOf(instruction, roles[index]);
      addAll(wanted, uses);
      if (!instruction.guard) for (const { name } of uses) loadedBy.get(name)?.add(name);
      const used = isLoad(instruction) ? new Set<string>() : undefined;
      if (used) this.usedAtOnce.set(instruction, used);
      for (const { name } of roles[index].results) loadedBy.set(name, used);
    });

    copiedFrom.spread(wanted);
    for (const [load, used] of this.usedAtOnce) {
      for (const { name } of rolesOf(load).results) if (!used.has(name)) this.followed.add(name);
    }
    copiedTo.spread(this.followed);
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
    const roles = rolesOf(instruction);
    for (const companion of this.companionsOf(c, this.usesOf(instruction, roles))) {
      c.emit(`if(${companion}!==0)${c.call(useUnwritten, 't', companion)}`);
    }
    const results = isLoad(instruction) ? [] : this.companionsOf(c, roles.results);
    let carried = '0';
    if (results.length > 0 && COPIES.test(c.opcode)) {
      const [a, b] = [1, 2].map((slot) => namesIn(instruction.operands.slice(slot, slot + 1)));
      // A value that is put together from parts counts as unwritten only if they all are.
      const all = (names: readonly NameOperand[]) =>
        names.map((name) => this.companionOf(c, name) ?? '0').join('&&') || '0';
      carried = c.opcode === 'mov' ? all(a) : `${c.word(3, PRED)}?${all(a)}:${all(b)}`;
    }
    handler();
    for (const companion of results) c.emit(`${companion}=${carried}`);
  }

  private companionsOf(c: Context, names: readonly NameOperand[]): string[] {
    return names.map((name) => this.companionOf(c, name)).filter((name) => name !== undefined);
  }

  private usesOf({ opcode }: Instruction, roles: Roles): readonly NameOperand[] {
    const isVital = roles.results.some(({ name }) => this.vital.has(name));
    const computes = ACTORS.test(opcode) || (isVital && !MIXERS.test(opcode));
    return computes ? [...roles.addresses, ...roles.sources] : roles.addresses;
  }
}
