import type { Position } from '../errors';
import type { Constant } from './constants';
import type { Declarator } from './declarator';
import type { Initialiser } from './initialiser';
import type { Scope } from './scope';

export const STATE_SPACES = ['reg', 'param', 'local', 'shared', 'global', 'const'] as const;
export type StateSpace = (typeof STATE_SPACES)[number];

export interface Variable extends Declarator {
  readonly kind: 'variable';
  readonly space: StateSpace;
  readonly extern?: boolean;
  readonly initialiser?: Initialiser;
  /** For `%r<8>`, the 8. */
  readonly count?: number;
}

export interface Label {
  readonly kind: 'label';
  /** The index of the instruction that follows it. */
  readonly index: number;
  /** The labels of a `.branchtargets` list. */
  readonly targets?: readonly string[];
}

/** A kernel or a device function. */
export interface Routine {
  readonly kind: 'routine';
  readonly name: string;
  readonly position: Position;
  readonly isKernel: boolean;
  readonly results: readonly Variable[];
  readonly params: readonly Variable[];
  /** Directives such as `.maxntid`, with their numbers. */
  readonly tuning: ReadonlyMap<string, readonly number[]>;
  readonly scope: Scope;
  /** Missing when it is only declared. */
  readonly body?: readonly Instruction[];
}

export type Definition = Variable | Label | Routine;

export interface NameOperand {
  readonly kind: 'name';
  readonly name: string;
  /** The `x` of `%tid.x`. */
  readonly component?: string;
  readonly negated?: boolean;
  /** The 4 of `table+4`. */
  readonly offset?: bigint;
  /** The 4 of `table[4]`. */
  readonly element?: bigint;
}

export type Operand =
  | NameOperand
  | { readonly kind: 'constant'; readonly constant: Constant }
  | {
      readonly kind: 'address';
      readonly base?: NameOperand;
      readonly offset: bigint;
      /** The `{x, y}` of `[tensor, {x, y}]`. */
      readonly coordinates?: Operand;
    }
  /** `{a, b}`, a call's `(a, b)`, and `a|b`. */
  | { readonly kind: 'vector' | 'list' | 'pair'; readonly items: readonly Operand[] }
  /** A form that only unsupported instructions have, such as a texture with a sampler. */
  | { readonly kind: 'opaque' };

/** A `.loc` directive. */
export interface LineInfo {
  readonly file: number;
  readonly line: number;
  readonly inlinedAt?: LineInfo;
}

export interface Instruction {
  readonly opcode: string;
  /** Everything after the opcode, types included, without dots. */
  readonly modifiers: readonly string[];
  readonly operands: readonly Operand[];
  readonly guard?: NameOperand;
  readonly scope: Scope;
  readonly position: Position;
  readonly lineInfo?: LineInfo;
}

export interface ModuleSyntax {
  readonly version: string;
  readonly target: string;
  readonly debug: boolean;
  readonly addressBits: number;
  readonly scope: Scope;
  /** The global and constant variables that need memory, wherever they were declared. */
  readonly variables: readonly { readonly variable: Variable; readonly scope: Scope }[];
  readonly routines: readonly Routine[];
  readonly files: ReadonlyMap<number, string>;
}
