import { type Position, PtxSyntaxError } from '../errors';
import { LIMITS } from '../limits';
import { max } from '../numeric/globals';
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
  /** The first and last instruction that names it. */
  readonly first: number;
  last: number;
  companion: string | undefined;
}

/** Matches the names of words in generated code. A predicate's starts with `p`. */
export const WORD_NAME = /\b(?:[rp]\d+|carry)\b/;

/** The registers that a function really uses. */
export class Registers {
  private readonly known = new Map<Variable, Map<string, Register>>();
  private readonly declarations: string[] = [];
  private companions = 0;

  /** `name` tells apart the registers of one declaration. */
  use(variable: Variable, name: string, instruction: number, at: Position): Register {
    let members = this.known.get(variable);
    if (!members) this.known.set(variable, (members = new Map()));
    let register = members.get(name);
    if (!register)
      members.set(name, (register = this.declare(variable.type.bits, instruction, at)));
    register.last = instruction;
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
    const changes: number[] = [];
    for (const members of this.known.values()) {
      for (const { bits, words, first, last } of members.values()) {
        if (bits === 1) continue;
        while (changes.length <= last + 1) changes.push(0);
        changes[first] += words.length;
        changes[last + 1] -= words.length;
      }
    }
    let live = 0;
    return changes.reduce((peak, change) => max(peak, (live += change)), 0);
  }

  private declare(bits: number, first: number, at: Position): Register {
    const words: string[] = [];
    while (32 * words.length < bits) {
      const name = `${bits === 1 ? 'p' : 'r'}${this.declarations.length}`;
      this.declarations.push(`${name}=${bits === 1 ? 'false' : '0'}`);
      words.push(name);
    }
    if (this.declarations.length - this.companions > LIMITS.registers) {
      const problem = `this function uses more than the limit of ${LIMITS.registers} registers`;
      throw new PtxSyntaxError(problem, at, 'PTX_LIMIT');
    }
    return { bits, words, writtenAt: -1, first, last: first, companion: undefined };
  }
}
