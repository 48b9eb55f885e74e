/** A JSON Schema, other than `true` and `false`. */
export type Schema = Record<string, unknown>;

export const isSchema = (value: unknown): value is Schema =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Some of the values that a schema allows: all of a type, or one, as JSON. */
interface Kind {
  readonly type: unknown;
  readonly json?: string;
}

function kindOf(value: unknown): Kind {
  if (Array.isArray(value)) return { type: 'array' };
  if (isSchema(value)) return { type: 'object' };
  const type = value === null ? 'null' : Number.isInteger(value) ? 'integer' : typeof value;
  return { type, json: JSON.stringify(value) };
}

/** What a schema's own keywords limit its values to, if they do. */
function kindsOf(schema: unknown): Kind[] | undefined {
  if (!isSchema(schema)) return undefined;
  if ('const' in schema) return [kindOf(schema.const)];
  if (Array.isArray(schema.enum)) return schema.enum.map(kindOf);
  return 'type' in schema ? [schema.type].flat().map((type) => ({ type })) : undefined;
}

/** What a schema refers to, or else itself. */
function resolved(schema: unknown, root: unknown): unknown {
  if (!isSchema(schema) || typeof schema.$ref !== 'string') return schema;
  const names = schema.$ref.split('/').slice(1);
  return names.reduce((at, name) => (isSchema(at) ? at[name] : undefined), root);
}

/** Whether a schema's values are sure to be of its `type`, which the grammar passes over beside an `enum` or the like. */
export function keepsToType({ type, ...rest }: Schema, root: unknown): boolean {
  const types = new Set([type].flat());
  const fits = ({ type }: Kind) => types.has(type) || (type === 'integer' && types.has('number'));
  const branches = [rest.anyOf ?? rest.oneOf ?? rest.allOf ?? rest].flat();
  return branches.every((branch) => kindsOf(resolved(branch, root))?.every(fits));
}

/** Whether no value is of the kinds of two schemas. */
function differ(schemas: readonly unknown[]): boolean {
  // By type, and within it by value. The key `undefined` claims the whole type.
  const claims = new Map<unknown, Map<string | undefined, number>>();
  const claim = ({ type, json }: Kind, owner: number) => {
    const family = type === 'integer' ? 'number' : type;
    const owners = claims.get(family) ?? new Map<string | undefined, number>();
    const rivals =
      json === undefined ? [...owners.values()] : [owners.get(json), owners.get(undefined)];
    claims.set(family, owners.set(json, owner));
    return rivals.every((rival = owner) => rival === owner);
  };
  return schemas.every((schema, i) => kindsOf(schema)?.every((kind) => claim(kind, i)));
}

/**
 * Whether it is sure that no value follows two of some schemas, so that `oneOf` means `anyOf`. They
 * must differ in their types or constants, or be objects that differ so in a required property.
 */
export function areExclusive(branches: readonly unknown[], root: unknown): boolean {
  const schemas = branches.map((branch) => resolved(branch, root));
  const isObject = (schema: unknown): schema is Schema =>
    isSchema(schema) && schema.type === 'object';
  const objects = schemas.filter(isObject);
  if (new Set(schemas).size < schemas.length) return false;
  if (!differ([...schemas.filter((schema) => !isObject(schema)), ...objects.slice(0, 1)]))
    return false;
  const required = objects.map((object) => new Set([object.required].flat() as string[]));
  const propertyOf = (name: string) => (object: Schema, i: number) =>
    required[i].has(name) && (object.properties as Schema | undefined)?.[name];
  return (
    objects.length < 2 || [...required[0]].some((name) => differ(objects.map(propertyOf(name))))
  );
}
