import type { Checks, ExecutionDefect } from '../launch';
import { highWord } from '../numeric/globals';
import { RESERVED_SHARED_BYTES, type SharedVariable } from '../runtime/grid';
import { type AccessKind, AccessSite, NUMBERED_SITES, type Site } from '../runtime/site';
import type { Entry } from '../runtime/thread';
import { Window } from '../runtime/window';
import type { Routine, Variable } from '../syntax/ast';
import { alignUp } from '../syntax/types';
import type { ModuleIndex } from './module-index';

/** Left empty after each shared variable, so that an overrun does not land in the next. */
const SHARED_GAP_BYTES = 256;

/**
 * Collects the JavaScript for one kernel and the functions that it calls.
 *
 * No text from the PTX reaches that code. Its names are made here, its literals are numbers printed
 * by JavaScript, and all else, from runtime functions to file names, is handed in as a value.
 */
export class ProgramBuilder {
  /** The routines to compile. It grows as calls are found. */
  readonly routines = new Map<Routine, string>();
  /** The numbers of results and parameters in the indirect calls seen so far. */
  private readonly indirectShapes = new Set<string>();
  private readonly indirectTargets: Routine[] = [];
  private readonly bindings = new Map<unknown, string>([[highWord, 'high']]);
  private readonly sharedOffsets = new Map<Variable, number>();
  private nextShared = RESERVED_SHARED_BYTES;
  private dynamicSharedAlign = 16;
  readonly params: Window;
  usesReservedShared = false;
  fragmentRegisters = 0;
  /** The length of a thread's `R`, if the kernel is outlined. */
  threadWords = 0;
  readonly sites: (AccessSite | undefined)[] = [undefined];
  /** The static shared memory that hardware would need, which leaves no gaps. */
  sharedBytes = 0;

  constructor(
    readonly module: ModuleIndex,
    readonly kernel: Routine,
    paramBytes: number,
    private readonly defects: readonly ExecutionDefect[],
    readonly checks: Checks,
  ) {
    this.params = Window.allocate(paramBytes);
    this.nameOf(kernel);
  }

  get sharedVariables(): SharedVariable[] {
    const reserved = { label: 'reserved shared memory', start: 0, end: RESERVED_SHARED_BYTES };
    const declared = [...this.sharedOffsets].map(([{ name, size }, start]) => ({
      label: `variable ${name}`,
      start,
      end: start + size,
    }));
    return this.usesReservedShared ? [reserved, ...declared] : declared;
  }

  get dynamicSharedStart(): number {
    return alignUp(this.nextShared, this.dynamicSharedAlign);
  }

  hasDefect(defect: ExecutionDefect): boolean {
    return this.defects.includes(defect);
  }

  get isChecked(): boolean {
    return Boolean(this.checks.races || this.checks.uninitialised);
  }

  accessSite(site: Site, kind: AccessKind): AccessSite {
    if (this.sites.length === NUMBERED_SITES) return new AccessSite(site, kind);
    return (this.sites[this.sites.length] = new AccessSite(site, kind, this.sites.length));
  }

  /** The name by which generated code reaches a value. */
  bind(value: object): string {
    return intern(this.bindings, value, 'k');
  }

  nameOf(routine: Routine): string {
    return intern(this.routines, routine, 'f');
  }

  /** Compiles every function that an indirect call of this shape could reach. */
  allowIndirectCalls(results: number, params: number): void {
    const shape = `${results},${params}`;
    if (this.indirectShapes.has(shape)) return;
    this.indirectShapes.add(shape);
    for (const routine of this.module.indirectTargets) {
      if (routine.results.length !== results || routine.params.length !== params) continue;
      this.nameOf(routine);
      this.indirectTargets.push(routine);
    }
  }

  /** An expression for a variable's offset in its block's shared memory. */
  sharedOffset(variable: Variable): string {
    if (variable.extern) {
      this.dynamicSharedAlign = Math.max(this.dynamicSharedAlign, variable.align);
      return 'dynamicShared';
    }
    let offset = this.sharedOffsets.get(variable);
    if (offset === undefined) {
      offset = alignUp(this.nextShared, variable.align);
      this.sharedOffsets.set(variable, offset);
      this.nextShared = offset + variable.size + SHARED_GAP_BYTES;
      this.sharedBytes = alignUp(this.sharedBytes, variable.align) + variable.size;
    }
    return String(offset);
  }

  link(functions: readonly string[]): Entry {
    const table = this.indirectTargets.map(
      (routine) => `[${this.module.functionAddresses.get(routine)},${this.nameOf(routine)}]`,
    );
    const source = [
      "'use strict';",
      ...[...this.bindings.values()].map((name, index) => `const ${name}=values[${index}];`),
      `const dynamicShared=${this.dynamicSharedStart};`,
      ...functions,
      `const functions=new Map([${table.join()}]);`,
      `return ${this.nameOf(this.kernel)};`,
    ];
    return new Function('values', source.join('\n'))([...this.bindings.keys()]) as Entry;
  }
}

/** Gives constants for the expressions in code that match a pattern, and the code that uses those. */
export function hoist(code: string, pattern: RegExp): [constants: string, rest: string] {
  const names = new Map<string, string>();
  const rest = code.replace(pattern, (value) => intern(names, value, 'u'));
  return [[...names].map(([value, name]) => `const ${name}=${value};`).join(''), rest];
}

function intern<Key>(names: Map<Key, string>, key: Key, prefix: string): string {
  let name = names.get(key);
  if (!name) names.set(key, (name = `${prefix}${names.size}`));
  return name;
}
