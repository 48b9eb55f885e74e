import { basename } from 'node:path';
import ts from 'typescript';
import { type Sources, alternatives } from './sources';

/** A line `path: type` for each thing that a value of the type can hold. */
function fieldsOf(
  checker: ts.TypeChecker,
  type: ts.Type,
  path: string,
  outer: ts.Type[],
): string[] {
  if (outer.includes(type)) return [`${path}: (recursive)`];
  const inner = (part: ts.Type, step: string) =>
    fieldsOf(checker, part, path + step, [...outer, type]);
  const plain = new Set<string>();
  const nested = alternatives(type).flatMap((choice) => {
    const element = choice.getNumberIndexType();
    if (!(choice.flags & ts.TypeFlags.Object || choice.isIntersection())) {
      plain.add(choice.flags & ts.TypeFlags.BooleanLike ? 'boolean' : checker.typeToString(choice));
      return [];
    }
    if (element) return inner(element, '[]');
    const entry = choice.getStringIndexType();
    const properties = choice
      .getProperties()
      .flatMap((property) => inner(checker.getTypeOfSymbol(property), `.${property.name}`));
    return entry ? [...properties, ...inner(entry, '.*')] : properties;
  });
  return plain.size > 0 ? [`${path}: ${[...plain].sort().join(' | ')}`, ...nested] : nested;
}

/**
 * The fields of every `--json` document, from the type of each `{ report, text }` that a command
 * returns, and of the `{ fields, text }` that describes an error. Unlike a sample run, types also show
 * the fields that only a failure or a GPU brings.
 */
export function jsonFields(sources: Sources): string[] {
  const lines = sources.find(ts.isObjectLiteralExpression).flatMap((outcome) => {
    if (!sources.propertyType(outcome, 'text')) return [];
    const error = sources.propertyType(outcome, 'fields');
    if (error) return fieldsOf(sources.checker, error, '* .error', []);
    const report = sources.propertyType(outcome, 'report');
    if (!report) return [];
    // A command's files are named for it, as `load.ts` and `load-report.ts` are.
    const [command] = basename(outcome.getSourceFile().fileName).split(/[-.]/);
    return fieldsOf(sources.checker, report, `${command} `, []);
  });
  return [...new Set(lines)].sort();
}
