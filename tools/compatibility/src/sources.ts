import ts from 'typescript';

/** The compiler's view of the given files and all that they import. */
export class Sources {
  readonly checker: ts.TypeChecker;
  readonly #files: readonly ts.SourceFile[];

  constructor(roots: readonly string[]) {
    const program = ts.createProgram(roots, {
      strict: true,
      module: ts.ModuleKind.Node20,
      target: ts.ScriptTarget.ESNext,
      types: ['node'],
    });
    this.checker = program.getTypeChecker();
    this.#files = program.getSourceFiles().filter((file) => !/node_modules/.test(file.fileName));
  }

  /** Every node of one kind, outside installed packages. */
  find<Found extends ts.Node>(matches: (node: ts.Node) => node is Found): Found[] {
    const found: Found[] = [];
    const visit = (node: ts.Node): void => {
      if (matches(node)) found.push(node);
      ts.forEachChild(node, visit);
    };
    this.#files.forEach(visit);
    return found;
  }

  /** The type of a property of what a node declares or evaluates to. */
  propertyType(node: ts.Node, name: string): ts.Type | undefined {
    const property = this.checker.getTypeAtLocation(node).getProperty(name);
    return property && this.checker.getTypeOfSymbol(property);
  }
}

/** The members of a union, or else the type itself. */
export function alternatives(type: ts.Type): readonly ts.Type[] {
  return type.isUnion() ? type.types : [type];
}
