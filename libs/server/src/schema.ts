import { invalid, Refusal, unsupported } from './refusal';

/** Keywords that say nothing of which values are valid. */
const NOTES = new Set(
  '$schema $id $comment title description default examples deprecated readOnly writeOnly'.split(
    ' ',
  ),
);
const DEFINITIONS = ['$defs', 'definitions'];
/** The grammar follows one of these alone, and would pass over the constraints beside it. */
const EXCLUSIVE = ['$ref', 'anyOf', 'oneOf', 'allOf', 'enum', 'const'];
const LISTS = ['anyOf', 'oneOf', 'allOf', 'prefixItems'];
const SINGLES = ['items', 'additionalProperties'];
const MAPS = ['properties', ...DEFINITIONS];
const STRING_SHAPES = [['pattern'], ['format'], ['minLength', 'maxLength']];
const BOUNDS = [
  'minimum',
  'maximum',
  'exclusiveMinimum',
  'exclusiveMaximum',
  'minItems',
  'maxItems',
];
const KNOWN = new Set(
  ['type', 'required', EXCLUSIVE, LISTS, SINGLES, MAPS, STRING_SHAPES, BOUNDS].flat(2),
);
const FORMATS = 'date time date-time duration email hostname ipv4 ipv6 uuid uri'.split(' ');

type Schema = Record<string, unknown>;

const isSchema = (value: unknown): value is Schema =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** A schema as text, or the refusal of any part that the grammar would not enforce. */
export function enforceableSchema(schema: unknown, param: string, maxBytes: number): string {
  const bytes = Buffer.byteLength(JSON.stringify(schema));
  if (bytes > maxBytes) {
    const message = `${param} has ${bytes} bytes, over the limit of ${maxBytes}`;
    throw new Refusal(400, 'schema_too_large', message, param);
  }
  const copy = structuredClone(schema);
  check(copy, param);
  return JSON.stringify(copy);
}

/** An escape, a class or a character of a regular expression. */
const ATOM = /\\(?:u[\da-f]{4}|x[\da-f]{2}|.)|\[(?:\\.|[^\]\\])*\]|./gis;

/**
 * The grammar matches a pattern against the JSON text, where a bare quote or backslash would break
 * it. This narrows what can match those, or gives nothing if it cannot.
 */
function withoutQuotes(pattern: string): string | undefined {
  const atoms = (pattern.match(ATOM) ?? []).map((atom) => {
    if (!/^[.["\\]/.test(atom) || !new RegExp(atom).test('"\\')) return atom;
    if (atom === '.') return '[^"\\\\]';
    if (/^\\[DSW]$/.test(atom)) return `[^"\\\\${atom.toLowerCase()}]`;
    return /^\[\^[^-]/.test(atom) ? `[^"\\\\${atom.slice(2)}` : undefined;
  });
  return atoms.includes(undefined) ? undefined : atoms.join('');
}

/** It also narrows the schema's patterns, in place. */
function check(schema: unknown, path: string): void {
  if (typeof schema === 'boolean') return;
  if (!isSchema(schema)) throw invalid(path, 'expected a schema');
  const keys = Object.keys(schema).filter((key) => !NOTES.has(key) && !DEFINITIONS.includes(key));
  const refuse = (key: string, why = '') =>
    unsupported(`${path}.${key}`, `cannot be enforced${why}`);

  const unknown = keys.find((key) => !KNOWN.has(key));
  if (unknown !== undefined) throw refuse(unknown);
  const exclusive = keys.find((key) => EXCLUSIVE.includes(key));
  const other = keys.find((key) => key !== exclusive && key !== 'type');
  if (exclusive && other) throw refuse(other, ` beside ${exclusive}`);
  if (other && !keys.includes('type') && !keys.includes('properties'))
    throw refuse(other, ' without a type');
  const [shape, second] = STRING_SHAPES.flatMap(
    (group) => group.find((key) => key in schema) ?? [],
  );
  if (second) throw refuse(second, ` beside ${shape}`);
  if ('format' in schema && !FORMATS.includes(schema.format as string)) throw refuse('format');
  if ('$ref' in schema && !/^#(\/|$)/.test(String(schema.$ref)))
    throw refuse('$ref', ' outside the schema');
  if (Array.isArray(schema.allOf) && schema.allOf.length !== 1)
    throw refuse('allOf', ' for several');
  if ('pattern' in schema) {
    try {
      schema.pattern = withoutQuotes(schema.pattern as string);
    } catch {
      throw invalid(`${path}.pattern`, 'expected a regular expression');
    }
    if (schema.pattern === undefined)
      throw refuse('pattern', ' where it asks for a quote or a backslash');
  }
  const isListed = (name: string) =>
    isSchema(schema.properties) && Object.hasOwn(schema.properties, name);
  if (Array.isArray(schema.required) && !schema.required.every(isListed)) {
    throw refuse('required', ' for a name that is not in properties');
  }

  for (const [key, value] of Object.entries(schema)) {
    if (SINGLES.includes(key)) check(value, `${path}.${key}`);
    if (!LISTS.includes(key) && !MAPS.includes(key)) continue;
    if (LISTS.includes(key) ? !Array.isArray(value) : !isSchema(value)) {
      throw invalid(`${path}.${key}`, 'expected schemas');
    }
    for (const [name, inner] of Object.entries(value as object))
      check(inner, `${path}.${key}.${name}`);
  }
}
