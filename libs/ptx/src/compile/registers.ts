import { type Position, PtxSyntaxError } from '../errors';
import { LIMITS } from '../limits';
import type { Variable } from '../syntax/ast';

/**
 * A register as JavaScript variables. Whatever its type, it holds bits: one signed 32-bit word for
 * each 32 bits, lowest first, with narrower values zero-extended. A predicate is a boolean.
 */
export interface Register {
  readonly bits: number;
  readonly words: readonly string[];
  /** The latest instruction compiled so far that writes it. */
  writtenAt: number;
  companion?: string;
}

/** Matches the names of words in generated code. A predicate's starts with `p`. */
export const WORD_NAME = /\b(?:[rp]\d+|carry)\b/;

/** The registers that a function really uses. */
export class Registers {
  private readonly known = new Map<Variable, Map<string, Register>>();
  private readonly declarations: string[] = [];
  private companions = 0;
  /** The first and last instruction that names each register. */
  private readonly spans = new Map<Register, [first: number, last: number]>();

  /** `name` tells apart the registers of one declaration. */
  use(variable: Variable, name: string, instruction: number, at: Position): Register {
    const members = this.known.get(variable) ?? new Map<string, Register>();
    const register = members.get(name) ?? this.declare(variable.type.bits, at);
    this.known.set(variable, members.set(name, register));
    this.spans.set(register, [this.spans.get(register)?.[0] ?? instruction, instruction]);
    return register;
  }

  /** A word that goes with a register, and that no instruction can name. */
  companionOf(register: Register): string {
    if (!register.companion) {
      register.companion = `r${this.declarations.length}`;
      this.declarations.push(`${register.companion}=0`);
      this.companions++;
    }
    return register.companion;
  }

  /** The statements that declare them. */
  get source(): string {
    return this.declarations.map((declaration) => `let ${declaration};`).join('');
  }

  /** The most 32-bit words in use at once, going by the order of the text. */
  get pressure(): number {
    const changes = [...this.spans]
      .filter(([{ bits }]) => bits > 1)
      .flatMap(([{ words }, [first, last]]) => [
        [first, words.length],
        [last + 0.5, -words.length],
      ])
      .sort(([a], [b]) => a - b);
    let live = 0;
    return changes.reduce((peak, [, change]) => Math.max(peak, (live += change)), 0);
  }

  private declare(bits: number, at: Position): Register {
    const words = Array.from({ length: Math.ceil(bits / 32) }, () => {
      const name = `${bits === 1 ? 'p' : 'r'}${this.declarations.length}`;
      this.declarations.push(`${name}=${bits === 1 ? 'false' : '0'}`);
      return name;
    });
    if (this.declarations.length - this.companions > LIMITS.registers) {
      const problem = `this function uses more than the limit of ${LIMITS.registers} registers`;
      throw new PtxSyntaxError(problem, at, 'PTX_LIMIT');
    }
    return { bits, words, writtenAt: -1 };
  }
}
