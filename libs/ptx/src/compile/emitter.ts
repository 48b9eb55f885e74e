import { PtxSyntaxError, UnsupportedPtxError } from '../errors';
import type { ExecutionDefect } from '../launch';
import type { AccessKind, AccessSite, Site } from '../runtime/site';
import type { Instruction } from '../syntax/ast';
import { type DataType, TYPES } from '../syntax/types';
import type { Jump } from './control-flow';
import type { FunctionBuilder } from './function-builder';

const { hasOwn } = Object;

/** What a runtime function is given in generated code: an expression, or a value to bind. */
export type Argument = string | number | boolean | object;
export type RuntimeFunction = (...args: never[]) => unknown;

/**
 * Takes one instruction's modifiers and collects its statements. A modifier that nobody takes makes
 * the instruction unsupported, so none is ever ignored by accident.
 */
export class Emitter {
  readonly statements: string[] = [];
  readonly jumps: Jump[] = [];
  protected readonly modifiers: string[];
  private temporaries = 0;

  constructor(
    readonly fn: FunctionBuilder,
    readonly instruction: Instruction,
  ) {
    this.modifiers = [...instruction.modifiers];
  }

  get opcode(): string {
    return this.instruction.opcode;
  }

  get site(): Site {
    const { position, lineInfo } = this.instruction;
    return { line: position.line, source: this.fn.program.module.sourceOf(lineInfo) };
  }

  accessSite(kind: AccessKind): AccessSite {
    return this.fn.program.accessSite(this.site, kind);
  }

  hasDefect(defect: ExecutionDefect): boolean {
    return this.fn.program.hasDefect(defect);
  }

  /** Takes the first modifier that is one of these. */
  option<Name extends string>(...names: readonly Name[]): Name | undefined {
    const index = this.modifiers.findIndex((modifier) => names.includes(modifier as Name));
    return index < 0 ? undefined : (this.modifiers.splice(index, 1)[0] as Name);
  }

  flag(name: string): boolean {
    return this.option(name) !== undefined;
  }

  required<Name extends string>(...names: readonly Name[]): Name {
    return this.option(...names) ?? this.unsupported();
  }

  /** Takes a modifier that is a key of the table, and returns its entry. */
  pick<Value>(table: Readonly<Record<string, Value>>): Value | undefined {
    const index = this.modifiers.findIndex((modifier) => hasOwn(table, modifier));
    return index < 0 ? undefined : table[this.modifiers.splice(index, 1)[0]];
  }

  /** Takes modifiers that make no difference to a result, such as cache hints. */
  ignore(pattern: RegExp): void {
    const kept = this.modifiers.filter((modifier) => !pattern.test(modifier));
    this.modifiers.length = 0;
    for (const modifier of kept) this.modifiers.push(modifier);
  }

  /** The next type among the modifiers, left in place. */
  peekType(): DataType | undefined {
    return TYPES.get(this.modifiers.find((modifier) => TYPES.has(modifier)) ?? '');
  }

  /** Takes the next type, whose name must match. */
  type(allowed: RegExp): DataType {
    const type = this.peekType();
    if (!type || !allowed.test(type.name)) return this.unsupported();
    this.flag(type.name);
    return type;
  }

  emit(statement: string): void {
    this.statements.push(`${statement};`);
  }

  /** Puts all that `body` emits under a header, such as `if(…)`. */
  within(header: string, body: () => void): void {
    const start = this.statements.length;
    body();
    this.emit(`${header}{${this.statements.splice(start).join('')}}`);
  }

  /** Evaluates an expression now, and returns a name for its value. */
  temp(expression: string): string {
    const name = `x${this.temporaries++}`;
    if (this.temporaries > this.fn.temporaries) this.fn.temporaries = this.temporaries;
    this.emit(`${name}=${expression}`);
    return name;
  }

  /** An expression that calls a runtime function. */
  call(fn: RuntimeFunction, ...args: readonly Argument[]): string {
    const { program } = this.fn;
    const list = args.map((arg) =>
      typeof arg === 'object' || typeof arg === 'function' ? program.bind(arg) : arg,
    );
    return `${program.bind(fn)}(${list.join()})`;
  }

  /** Calls a function with a 64-bit result now, and returns its words. */
  callWide(fn: RuntimeFunction, ...args: readonly Argument[]): string[] {
    return [this.temp(this.call(fn, ...args)), this.temp('high[0]')];
  }

  /** Calls a function that arranges for the thread to be woken, and suspends the thread. */
  suspend(fn: RuntimeFunction, ...args: readonly Argument[]): void {
    this.fn.resumable = true;
    this.emit(this.call(fn, 't', ...args));
    this.emit('yield');
  }

  suspendIf(condition: string, fn: RuntimeFunction, ...args: readonly Argument[]): void {
    this.within(`if(${condition})`, () => this.suspend(fn, ...args));
  }

  unsupported(detail?: string): never {
    const { opcode, modifiers, position } = this.instruction;
    const name = [opcode, ...modifiers].join('.');
    throw new UnsupportedPtxError(this.fn.program.kernel.name, name, position.line, detail);
  }

  malformed(problem: string): never {
    throw new PtxSyntaxError(`${this.opcode}: ${problem}`, this.instruction.position);
  }
}
