import { placeholderFor } from './number-range';
import { FORMATS, withinQuotes } from './patterns';
import { invalid, Refusal, unsupported } from './refusal';
import { areExclusive, isSchema, keepsToType, type Schema } from './schema-kinds';
import { placeholderOf } from './string-length';

/** Keywords that say nothing of which values are valid. */
const NOTES = new Set(
  '$schema $id $comment title description default examples deprecated readOnly writeOnly discriminator'.split(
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
const BOUNDS = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'];
const KNOWN = new Set(
  [
    'type',
    'required',
    'minItems',
    'maxItems',
    EXCLUSIVE,
    LISTS,
    SINGLES,
    MAPS,
    STRING_SHAPES,
    BOUNDS,
  ].flat(2),
);

/** Refuses a schema that is over the limit. */
export function checkSize(schema: unknown, param: string, maxBytes: number): void {
  const bytes = Buffer.byteLength(JSON.stringify(schema));
  if (bytes <= maxBytes) return;
  const message = `${param} has ${bytes} bytes, over the limit of ${maxBytes}`;
  throw new Refusal(400, 'schema_too_large', message, param);
}

/**
 * A schema for the grammar, whose values all follow the given one, or the refusal of any part that
 * cannot be enforced. `home` is where it will lie in the grammar's whole schema.
 */
export function enforceable(root: unknown, param: string, home = '#'): unknown {
  const reached = new Set<string>();
  const references = new Map<string, string>();
  const convert = (schema: unknown, path: string, pointer: string): unknown => {
    reached.add(pointer);
    if (typeof schema === 'boolean') return schema;
    if (!isSchema(schema)) throw invalid(path, 'expected a schema');
    const copy = withoutIdle(schema);
    check(copy, path, root);
    for (const [key, value] of Object.entries(schema)) {
      if (SINGLES.includes(key)) copy[key] = convert(value, `${path}.${key}`, `${pointer}/${key}`);
      if (!LISTS.includes(key) && !MAPS.includes(key)) continue;
      if (LISTS.includes(key) ? !Array.isArray(value) : !isSchema(value)) {
        throw invalid(`${path}.${key}`, 'expected schemas');
      }
      const inner = Object.entries(value as object).map(([name, part]) => [
        name,
        convert(part, `${path}.${key}.${name}`, `${pointer}/${key}/${name}`),
      ]);
      copy[key] = LISTS.includes(key) ? inner.map(([, part]) => part) : Object.fromEntries(inner);
    }
    if ('$ref' in schema) {
      references.set(`${schema.$ref}`, path);
      copy.$ref = `${home}${`${schema.$ref}`.slice(1)}`;
    }
    return withPlaceholders(narrowed(copy, path), path);
  };
  const converted = convert(root, param, '#');
  for (const [pointer, path] of references)
    if (!reached.has(pointer)) throw refusal(path, '$ref', ' outside the schema');
  return converted;
}

const refusal = (path: string, key: string, why = '') =>
  unsupported(`${path}.${key}`, `cannot be enforced${why}`);

/** A copy without the keywords that zod and pydantic write, and that add nothing to those beside them. */
function withoutIdle(schema: Schema): Schema {
  const copy = { ...schema };
  // The pattern spells the format out.
  if ('pattern' in copy) delete copy.format;
  if ('format' in copy && Number(copy.minLength) <= 1) delete copy.minLength;
  if (JSON.stringify(copy.propertyNames) === '{"type":"string"}') delete copy.propertyNames;
  return copy;
}

/** Refuses the keywords of one schema that the grammar would not enforce. */
function check(schema: Schema, path: string, root: unknown): void {
  const keys = Object.keys(schema).filter((key) => !NOTES.has(key) && !DEFINITIONS.includes(key));
  const refuse = (key: string, why?: string) => refusal(path, key, why);

  const unknown = keys.find((key) => !KNOWN.has(key));
  if (unknown !== undefined) throw refuse(unknown);
  const exclusive = keys.find((key) => EXCLUSIVE.includes(key));
  const other = keys.find((key) => key !== exclusive && key !== 'type');
  if (exclusive && other) throw refuse(other, ` beside ${exclusive}`);
  if (exclusive && 'type' in schema && !keepsToType(schema, root))
    throw refuse('type', ` where ${exclusive} allows another`);
  if (other && !keys.includes('type') && !keys.includes('properties'))
    throw refuse(other, ' without a type');
  const [shape, second] = STRING_SHAPES.flatMap(
    (group) => group.find((key) => key in schema) ?? [],
  );
  if (second) throw refuse(second, ` beside ${shape}`);
  if ('format' in schema && !FORMATS.has(schema.format)) throw refuse('format');
  if (Array.isArray(schema.allOf) && schema.allOf.length !== 1)
    throw refuse('allOf', ' for several');
  if (Array.isArray(schema.oneOf) && !areExclusive(schema.oneOf, root))
    throw refuse('oneOf', ' where a value might match two of its schemas. Use anyOf');
  const names = new Set(Object.keys(schema.properties ?? {}));
  if ([...names].some((name) => JSON.stringify(name) !== `"${name}"`))
    throw refuse('properties', ' for a name with a quote, a backslash or a control character');
  if (Array.isArray(schema.required) && !schema.required.every((name) => names.has(name)))
    throw refuse('required', ' for a name that is not in properties');
}

/** Narrows, in place, what the grammar would take too widely. */
function narrowed(schema: Schema, path: string): Schema {
  // A property that is free to have any name could repeat a listed one, with another value.
  if (Object.keys(schema.properties ?? {}).length > 0) schema.additionalProperties = false;
  if ('pattern' in schema) {
    try {
      schema.pattern = withinQuotes(schema.pattern as string);
    } catch {
      throw invalid(`${path}.pattern`, 'expected a regular expression');
    }
    if (schema.pattern === undefined)
      throw refusal(
        path,
        'pattern',
        ' where it asks for a quote or a backslash, or has \\D, \\S or \\W in a class',
      );
  }
  const pattern = FORMATS.get(schema.format);
  return pattern ? { ...schema, format: undefined, pattern } : schema;
}

/** Puts placeholders where a schema has bounded numbers or strings. */
function withPlaceholders(schema: Schema, path: string): Schema {
  const { $defs, definitions, minLength = 0, maxLength = 2 ** 31, ...rest } = schema;
  const types = new Set([schema.type].flat());
  const placeholders: string[] = [];
  const bounds = BOUNDS.filter((key) => key in schema);
  if (bounds.length > 0 && (types.has('number') || types.has('integer'))) {
    const wrong = bounds.find((key) => typeof schema[key] !== 'number');
    if (wrong) throw invalid(`${path}.${wrong}`, 'expected a number');
    const placeholder = placeholderFor(schema, !types.delete('number'));
    if (!placeholder)
      throw refusal(path, bounds[0], ' where no number that can be written is within the bounds');
    placeholders.push(placeholder);
    types.delete('integer');
  }
  if (('minLength' in schema || 'maxLength' in schema) && types.delete('string')) {
    const lengths = [minLength, maxLength] as [number, number];
    if (!lengths.every(Number.isSafeInteger) || lengths[0] < 0 || lengths[0] > lengths[1])
      throw invalid(path, 'expected whole numbers in order for minLength and maxLength');
    placeholders.push(placeholderOf(lengths));
  }
  if (placeholders.length === 0) return schema;
  const otherwise = types.size > 0 ? [{ ...rest, type: [...types] }] : [];
  return {
    $defs,
    definitions,
    anyOf: [...placeholders.map((text) => ({ const: text })), ...otherwise],
  };
}
