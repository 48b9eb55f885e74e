import type { Kernel, ModuleVariable, PtxModule } from './api';
import { CompiledKernel } from './compile/compiled-kernel';
import { ModuleIndex } from './compile/module-index';
import { PtxSyntaxError } from './errors';
import type { Checks, VariableAddresses } from './launch';
import type { Definition, ModuleSyntax, Routine } from './syntax/ast';
import { storeBits } from './syntax/initialiser';
import { parseSyntax } from './syntax/parser';

/**
 * Parses a module. Throws `PtxSyntaxError`, with a line and column, if it is malformed.
 *
 * @example
 * ```ts
 * const kernel = parseModule(text).kernel('saxpy');
 * const execution = kernel.launch({ grid: [4, 1, 1], block: [256, 1, 1], params, memory });
 * while (execution.run(1_000_000) === 'yielded') await setImmediate();
 * ```
 */
export function parseModule(text: string): PtxModule {
  return new ParsedModule(parseSyntax(text));
}

class ParsedModule implements PtxModule {
  readonly version: string;
  readonly target: string;
  readonly kernelNames: readonly string[];
  readonly variables: readonly ModuleVariable[];
  private readonly index: ModuleIndex;
  private readonly entries: ReadonlyMap<string, Routine>;
  private readonly kernels = new Map<string, Kernel>();

  constructor(private readonly syntax: ModuleSyntax) {
    this.version = syntax.version;
    this.target = syntax.target;
    this.index = new ModuleIndex(syntax);
    this.entries = new Map(syntax.routines.filter((r) => r.isKernel).map((r) => [r.name, r]));
    this.kernelNames = [...this.entries.keys()];
    this.variables = syntax.variables.map(({ variable: { name, space, size, align, managed } }) => {
      return { name, space: space as ModuleVariable['space'], size, align, managed };
    });
  }

  initialBytes(index: number, addresses: VariableAddresses): Uint8Array {
    const { variable, scope } = this.syntax.variables[index];
    const bytes = new Uint8Array(variable.initialiser?.end ?? 0);
    for (const run of variable.initialiser?.runs ?? []) {
      bytes.set(run.bytes.subarray(0, run.length), run.offset);
    }
    for (const { offset, value, symbol, mask } of variable.initialiser?.elements ?? []) {
      let bits = value;
      if (symbol) {
        const address = this.addressOf(scope.find(symbol.name), addresses);
        if (address === undefined) {
          throw new PtxSyntaxError(`${symbol.name} has no global address`, symbol.position);
        }
        bits += BigInt(address);
      }
      if (mask) bits = (bits & mask) / (mask & -mask);
      storeBits(bytes, offset, variable.type.bits / 8, bits);
    }
    return bytes;
  }

  kernel(name: string, checks: Checks = {}): Kernel | undefined {
    const routine = this.entries.get(name);
    if (routine && !this.kernels.has(name)) {
      this.kernels.set(name, new CompiledKernel(this.index, routine, checks));
    }
    return this.kernels.get(name);
  }

  private addressOf(symbol: Definition | undefined, addresses: VariableAddresses) {
    if (!symbol) return undefined;
    // A table may list a function that only the driver defines, such as __cxa_pure_virtual.
    if (symbol.kind === 'routine') return this.index.functionAddresses.get(symbol) ?? 0;
    const slot = this.index.variableSlots.get(symbol);
    return slot === undefined ? undefined : addresses.at(slot);
  }
}
