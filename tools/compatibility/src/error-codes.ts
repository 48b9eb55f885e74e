import ts from 'typescript';
import { type Sources, alternatives } from './sources';

const NO_CLASS = '-';

/**
 * A line `Class CODE` for each value that the `code` of a class can have. The codes that only plain
 * objects carry, such as warnings and the findings of doctor, have a dash for their class.
 */
export function errorCodes(sources: Sources): string[] {
  const ofClasses = sources.find(ts.isClassDeclaration).flatMap((declaration) => {
    const code = sources.propertyType(declaration, 'code');
    const literals = code ? alternatives(code).filter((type) => type.isStringLiteral()) : [];
    return literals.map(({ value }) => [declaration.name?.text, value]);
  });
  const taken = new Set(ofClasses.map(([, code]) => code));
  const ofObjects = sources
    .find(ts.isPropertyAssignment)
    .flatMap(({ name, initializer }) =>
      ts.isIdentifier(name) && name.text === 'code' && ts.isStringLiteral(initializer)
        ? initializer.text
        : [],
    )
    .filter((code) => !taken.has(code))
    .map((code) => [NO_CLASS, code]);
  return [...new Set([...ofClasses, ...ofObjects].map((pair) => pair.join(' ')))].sort();
}

/** The classes and codes among those lines that a page does not name. */
export function undocumented(lines: readonly string[], page: string): string[] {
  const names = new Set(lines.flatMap((line) => line.split(' ')));
  return [...names].filter((name) => name !== NO_CLASS && !page.includes(`\`${name}\``));
}
