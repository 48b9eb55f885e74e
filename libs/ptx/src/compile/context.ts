import { checkOperand } from '../instructions/legality';
import { asIntN } from '../numeric/globals';
import { constantBits } from '../numeric/literals';
import { poll } from '../runtime/yielding';
import type { Definition, NameOperand, Operand, Variable } from '../syntax/ast';
import { type DataType, typeNamed } from '../syntax/types';
import { Emitter } from './emitter';
import type { Register } from './registers';
import { CLOCKS, SPECIAL_REGISTERS, UNSIMULATED_REGISTER } from './special-registers';
import { addressOf } from './symbols';
import { extend, literalWords, widen, type Words } from './words';

export const [PRED, B32, S32, U32, B64] = ['pred', 'b32', 's32', 'u32', 'b64'].map(typeNamed);
const COMPONENTS = ['x', 'y', 'z', 'w', 'r', 'g', 'b', 'a'];
const SWAPPED_AXES: Record<string, string> = { '%ctaid.y': '%ctaid.z', '%ctaid.z': '%ctaid.y' };

/** An operand, or its place in the instruction. */
export type Slot = Operand | number;

/** Compiles one family of instructions. */
export type Handler = (c: Context) => void;

/** An {@link Emitter} that also reads and writes the instruction's operands. */
export class Context extends Emitter {
  private operandsUsed = 0;

  constructor(
    fn: Emitter['fn'],
    instruction: Emitter['instruction'],
    private readonly index: number,
  ) {
    super(fn, instruction);
  }

  get operandCount(): number {
    return this.instruction.operands.length;
  }

  operand(slot: Slot): Operand {
    if (typeof slot !== 'number') return slot;
    if (slot >= this.operandsUsed) this.operandsUsed = slot + 1;
    return this.instruction.operands[slot] ?? this.malformed(`operand ${slot + 1} is missing`);
  }

  /** What a name stands for, if the operand is one. */
  definition(slot: Slot): Definition | undefined {
    const operand = this.operand(slot);
    return operand.kind === 'name' ? this.instruction.scope.find(operand.name) : undefined;
  }

  register(slot: Slot): Register | undefined {
    const operand = this.operand(slot);
    const variable = this.definition(operand);
    if (operand.kind !== 'name' || !isRegister(variable)) return undefined;
    if (variable.extents.length > 0) this.unsupported('an array of registers');
    const component = operand.component ? COMPONENTS.indexOf(operand.component) : -1;
    const isWhole = variable.vector === 1 && operand.component === undefined;
    if (!isWhole && (variable.vector === 1 || component < 0 || component % 4 >= variable.vector)) {
      this.unsupported(`this use of ${operand.name}`);
    }
    const key = isWhole ? operand.name : `${operand.name}.${component % 4}`;
    return this.fn.registers.use(variable, key, this.index, this.instruction.position);
  }

  /** The members of `{a, b}` or of a vector register; anything else is its own only member. */
  elements(slot: Slot, count?: number): readonly Operand[] {
    const operand = this.operand(slot);
    const variable = this.definition(operand);
    let items: readonly Operand[] = operand.kind === 'vector' ? operand.items : [operand];
    if (operand.kind === 'name' && !operand.component && isRegister(variable)) {
      const components = variable.vector > 1 ? COMPONENTS.slice(0, variable.vector) : [undefined];
      items = components.map((component) => ({ ...operand, component }));
    }
    if (items.length !== (count ?? items.length)) this.malformed(`expected ${count} elements`);
    return items;
  }

  /** The two destinations of `d|p`, or the one of `d`. */
  pair(slot: Slot): readonly [Operand, Operand?] {
    const operand = this.operand(slot);
    return operand.kind === 'pair' ? [operand.items[0], operand.items[1]] : [operand];
  }

  /** A value's words. One narrower than 32 bits is extended as its type says. */
  words(slot: Slot, type: DataType): string[] {
    const operand = this.operand(slot);
    const signed = type.kind === 'signed' && type.lanes === 1;
    if (operand.kind === 'constant') {
      if (type === PRED) return [String(operand.constant.value !== 0n)];
      checkOperand(this, operand, type);
      const bits = constantBits(operand.constant, type);
      return literalWords(signed ? asIntN(type.bits, bits) : bits, type.bits);
    }
    if (operand.kind === 'vector' && operand.items.length === 1) {
      return this.words(operand.items[0], type);
    }
    if (operand.kind !== 'name') return this.malformed('expected a register or a constant');
    const register = this.register(operand);
    if (register) this.checkWidth(operand, register, type);
    if (register && (operand.offset !== undefined || operand.element !== undefined)) {
      this.unsupported('arithmetic on a register operand');
    }
    const whole = register?.words ?? this.readSymbol(operand);
    if (type === PRED) return [operand.negated ? `(!${whole[0]})` : whole[0]];
    if (operand.negated) this.malformed(`${operand.name} is not a predicate`);
    const words = widen(whole, (type.bits + 31) >> 5, false);
    if (signed || register?.bits !== type.bits) words[0] = extend(words[0], type.bits, signed);
    return words;
  }

  /** A value of at most 32 bits. */
  word(slot: Slot, type: DataType = B32): string {
    return this.words(slot, type)[0];
  }

  /** The `count` operands after the destination. */
  sources(count: number, type: DataType): string[][] {
    const sources: string[][] = [];
    for (let slot = 1; slot <= count; slot++) sources.push(this.words(slot, type));
    return sources;
  }

  /** An operand that must be a literal. */
  immediate(slot: Slot): number {
    const operand = this.operand(slot);
    if (operand.kind !== 'constant') return this.malformed('expected a constant');
    return Number(asIntN(32, operand.constant.value));
  }

  /** Writes a result, cut to its type and then extended to the register. `_` discards it. */
  set(slot: Slot, type: DataType, value: string | Words): void {
    const operand = this.operand(slot);
    if (operand.kind === 'vector' && operand.items.length === 1) {
      return this.set(operand.items[0], type, value);
    }
    if (operand.kind !== 'name') return this.malformed('the destination must be a register');
    if (operand.name === '_') return;
    const register = this.register(operand);
    if (!register) return this.malformed(`${operand.name} is not a declared register`);
    this.checkWidth(operand, register, type);
    register.writtenAt = this.index;
    const signed = type.kind === 'signed' && type.lanes === 1;
    const words = typeof value === 'string' ? [value] : value.slice(0, (type.bits + 31) >> 5);
    if (type !== PRED) {
      if (register.bits > type.bits) words[0] = extend(words[0], type.bits, signed);
      words[0] = extend(words[0], register.bits, false);
    }
    if (register.words.length === 1) return this.emit(`${register.words[0]}=${words[0]}`);
    // The destination may also be a source, so nothing is written until all has been read.
    const isRead = register.words.some((name) => words.join().includes(name));
    const mustHold = isRead || words.length < register.words.length;
    const held = words.map((word) => (mustHold && !/^x?\d+$/.test(word) ? this.temp(word) : word));
    const filled = widen(held, register.words.length, signed);
    register.words.forEach((name, index) => this.emit(`${name}=${filled[index]}`));
  }

  /** Refuses the instruction if any part of it was not understood. */
  finish(): void {
    if (this.modifiers.length > 0) this.unsupported();
    if (this.operandsUsed < this.operandCount) this.unsupported(`${this.operandCount} operands`);
  }

  private checkWidth(operand: NameOperand, register: Register, type: DataType): void {
    if (register.bits < type.bits || (register.bits === 1) !== (type === PRED)) {
      this.malformed(`register ${operand.name} cannot hold a .${type.name}`);
    }
    checkOperand(this, operand, type);
  }

  private readSymbol(operand: NameOperand): Words {
    const definition = this.definition(operand);
    if (definition) return addressOf(this, operand, definition).words;
    let name = operand.component ? `${operand.name}.${operand.component}` : operand.name;
    const clockWord = CLOCKS.get(name);
    if (clockWord !== undefined) {
      if (this.fn.mayRepeat) this.suspend(poll, 0);
      const now = this.temp('t.grid.clock()');
      return [`(${now}|0)`, `(${now}/${2 ** 32}|0)`].slice(clockWord);
    }
    if (this.hasDefect('swapped-block-index') && Object.hasOwn(SWAPPED_AXES, name)) {
      name = SWAPPED_AXES[name];
    }
    const special = SPECIAL_REGISTERS.get(name);
    if (name.startsWith('%reserved_smem')) this.fn.program.usesReservedShared = true;
    if (special && this.opcode !== 'mov' && this.opcode !== 'cvt') {
      this.malformed(`only mov and cvt can read ${name}`);
    }
    if (special) return [`(${special})`];
    if (UNSIMULATED_REGISTER.test(name)) this.unsupported(name);
    return this.malformed(`${name} is not declared`);
  }
}

function isRegister(definition: Definition | undefined): definition is Variable {
  return definition?.kind === 'variable' && definition.space === 'reg';
}
