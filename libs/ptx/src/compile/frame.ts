import type { Routine, Variable } from '../syntax/ast';
import type { Scope } from '../syntax/scope';
import { alignUp } from '../syntax/types';

/**
 * Lays out a function's part of local memory: its `.local` variables, and the `.param` variables
 * through which it calls others. Scopes that are not nested in each other share space.
 */
export class Frame {
  size = 0;
  align = 16;
  /** The bytes of `.local` variables alone. */
  localBytes = 0;
  private readonly offsets = new Map<Variable, number>();
  private readonly scopeEnds = new Map<Scope | undefined, number>();

  constructor(routine: Routine) {
    this.scopeEnds.set(routine.scope, 0);
  }

  offsetOf(variable: Variable, usedIn: Scope): number {
    this.endOf(usedIn);
    return this.offsets.get(variable) as number;
  }

  /** Space for `count` values that a call passes in registers, 16 bytes each. */
  reserveSlots(scope: Scope, count: number): number {
    const start = alignUp(this.endOf(scope), 16);
    this.size = Math.max(this.size, start + count * 16);
    return start;
  }

  private endOf(scope: Scope): number {
    let end = this.scopeEnds.get(scope);
    if (end !== undefined) return end;
    end = this.endOf(scope.parent as Scope);
    for (const variable of scope.definitions.values()) {
      if (variable.kind !== 'variable' || !['local', 'param'].includes(variable.space)) continue;
      const align = variable.space === 'param' ? Math.max(variable.align, 4) : variable.align;
      const offset = alignUp(end, align);
      this.offsets.set(variable, offset);
      this.align = Math.max(this.align, align);
      if (variable.space === 'local') this.localBytes += variable.size;
      end = offset + variable.size;
    }
    this.scopeEnds.set(scope, end);
    this.size = Math.max(this.size, end);
    return end;
  }
}
