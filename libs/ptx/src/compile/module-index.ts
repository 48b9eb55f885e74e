import type { SourceLocation } from '../errors';
import { functionAddress } from '../runtime/stack';
import type { Definition, LineInfo, ModuleSyntax, Routine } from '../syntax/ast';

/** Look-ups over a whole module, shared by its kernels. */
export class ModuleIndex {
  /** The place of each global and constant variable in the host's list of addresses. */
  readonly variableSlots: ReadonlyMap<Definition, number>;
  readonly functionAddresses: ReadonlyMap<Definition, number>;
  /** Instructions, with their modifiers, that its target and version are known to allow. */
  readonly availableForms = new Set<string>();
  private pointedAt: Routine[] | undefined;

  constructor(readonly syntax: ModuleSyntax) {
    this.variableSlots = new Map(syntax.variables.map(({ variable }, slot) => [variable, slot]));
    this.functionAddresses = new Map(syntax.routines.map((r, i) => [r, functionAddress(i)]));
  }

  /** The functions whose address is taken anywhere, which are all that an indirect call can reach. */
  get indirectTargets(): readonly Routine[] {
    if (this.pointedAt) return this.pointedAt;
    const named = new Set<Definition | undefined>();
    for (const { variable, scope } of this.syntax.variables) {
      for (const { symbol } of variable.initialiser?.elements ?? []) {
        if (symbol) named.add(scope.find(symbol.name));
      }
    }
    for (const { opcode, operands, scope } of this.syntax.routines.flatMap((r) => r.body ?? [])) {
      const source = operands.at(1);
      if (opcode === 'mov' && source?.kind === 'name') named.add(scope.find(source.name));
    }
    this.pointedAt = this.syntax.routines.filter((r) => !r.isKernel && named.has(r));
    return this.pointedAt;
  }

  sourceOf(info: LineInfo | undefined): SourceLocation | undefined {
    const file = info && this.syntax.files.get(info.file);
    if (!info || file === undefined) return undefined;
    const inlinedAt = this.sourceOf(info.inlinedAt);
    return { file, line: info.line, ...(inlinedAt && { inlinedAt }) };
  }
}
