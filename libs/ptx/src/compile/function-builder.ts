import { layOutParams } from '../header/params';
import type { Definition, Instruction, Operand, Routine } from '../syntax/ast';
import type { BasicBlock } from './control-flow';
import { Frame } from './frame';
import type { ProgramBuilder } from './program-builder';
import { Registers } from './registers';
import { findUpdates } from './updates';
import type { ValueFlow } from './value-flow';

/** What the instructions of one function share while it is compiled. */
export class FunctionBuilder {
  readonly registers = new Registers();
  readonly frame: Frame;
  readonly blocks: BasicBlock[] = [];
  /**
   * For a kernel, each parameter's offset. For a device function, which of its JavaScript
   * arguments holds the local address of each result and parameter.
   */
  readonly paramPlaces: ReadonlyMap<Definition, number>;
  /** The most temporaries that one instruction needed. */
  temporaries = 0;
  /** Whether it has a `yield`. Device functions always count as having one. */
  resumable: boolean;
  /** Whether an instruction may run more than once in a thread. */
  readonly mayRepeat: boolean;
  /** The basic block that starts at each instruction which starts one. */
  private readonly blockStarts = new Map<number, number>();
  private atomics: Map<string, number> | undefined;
  private updates: ReadonlySet<Instruction> | undefined;
  private mentions: Map<string, number> | undefined;

  constructor(
    readonly program: ProgramBuilder,
    readonly routine: Routine,
    /** Set when unwritten values are followed. */
    readonly flow: ValueFlow | undefined,
  ) {
    const { isKernel, results, params, body = [] } = routine;
    this.frame = new Frame(routine);
    this.resumable = !isKernel;
    const offsets = layOutParams(params).map(({ offset }) => offset);
    this.paramPlaces = new Map(
      [...results, ...params].map((param, index) => [param, isKernel ? offsets[index] : index]),
    );
    this.mayRepeat =
      !isKernel ||
      body.some(({ opcode, operands: [target], scope }, index) => {
        const label = opcode === 'bra' && target?.kind === 'name' && scope.find(target.name);
        return opcode === 'brx' || (label && label.kind === 'label' && label.index <= index);
      });
    this.blockAt(0);
  }

  /** The block that starts at an instruction. The one past the last instruction returns. */
  blockAt(instruction: number): number {
    let block = this.blockStarts.get(instruction);
    if (block === undefined) {
      block = this.blocks.push({ code: [], jumps: [], cost: 0 }) - 1;
      this.blockStarts.set(instruction, block);
    }
    return block;
  }

  /** Whether a destination is `_`, or a register that no other operand or result names. */
  isDiscarded(operand: Operand): boolean {
    if (operand.kind !== 'name') return false;
    this.mentions ??= countMentions(this.routine);
    return operand.name === '_' || this.mentions.get(operand.name) === 1;
  }

  /** Whether an atomic further on in the text has this address operand too. */
  isUpdatedAfter({ position }: Instruction, address: Operand): boolean {
    this.atomics ??= new Map(
      (this.routine.body ?? [])
        .filter(({ opcode }) => opcode === 'atom' || opcode === 'red')
        .flatMap(({ operands, position }) => operands.map((each) => [keyOf(each), position.line])),
    );
    return address.kind === 'address' && (this.atomics.get(keyOf(address)) ?? 0) > position.line;
  }

  /** Whether it is the load or the store of an update in place. */
  isPaired(instruction: Instruction): boolean {
    return (this.updates ??= findUpdates(this.routine)).has(instruction);
  }

  /** The instructions at which blocks start, in order. */
  get leaders(): number[] {
    return [...this.blockStarts.keys()].sort((a, b) => a - b);
  }
}

function keyOf(operand: Operand): string {
  return operand.kind === 'address' ? `${operand.base?.name}+${operand.offset}` : '';
}

function countMentions({ body = [], results }: Routine): Map<string, number> {
  const counts = new Map(results.map(({ name }) => [name, 1]));
  const count = (operand: Operand): void => {
    if (operand.kind === 'name') counts.set(operand.name, (counts.get(operand.name) ?? 0) + 1);
    else if (operand.kind === 'address' && operand.base) count(operand.base);
    else if ('items' in operand) operand.items.forEach(count);
  };
  for (const { operands } of body) operands.forEach(count);
  return counts;
}
