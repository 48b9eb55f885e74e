import { type Entry, Tag } from './dwarf';
import type {
  CppField,
  CppScalar,
  CppType,
  KernelDescription,
  KernelDescriptions,
} from './kernel-description';

const QUALIFIERS: readonly number[] = [Tag.typedef, Tag.const, Tag.volatile, Tag.restrict];
const POINTERS: readonly number[] = [Tag.pointer, Tag.reference];
const STRUCTS: readonly number[] = [Tag.structure, Tag.class];

/** The letter of each `DW_ATE` encoding: boolean, float, signed and unsigned, each with its char. */
const ENCODINGS: Record<number, string> = { 2: 'u', 4: 'f', 5: 'i', 6: 'i', 7: 'u', 8: 'u' };

/** The toolkit's structs that stand for something else. */
const KNOWN_STRUCTS = new Map<string | undefined, CppScalar | 'tensorMap'>([
  ['__half', 'f16'],
  ['__nv_bfloat16', 'bf16'],
  ['CUtensorMap_st', 'tensorMap'],
  ['CUtensorMap', 'tensorMap'],
]);

/** The compiler turns a base class into a member with such a name. */
const BASE_MEMBER = /^__b_/;

const VOID: Entry = { tag: 0, name: 'void', children: [] };

/** A type without its typedefs and qualifiers. */
function bare(type = VOID): Entry {
  return QUALIFIERS.includes(type.tag) ? bare(type.type) : type;
}

function isConst(type = VOID): boolean {
  const wraps = QUALIFIERS.includes(type.tag) || type.tag === Tag.array;
  return type.tag === Tag.const || (wraps && isConst(type.type));
}

const membersOf = ({ children }: Entry) => children.filter(({ tag }) => tag === Tag.member);

function scalarOf({ tag, name, encoding = 0, bytes = 0, children }: Entry): CppScalar | undefined {
  const known = KNOWN_STRUCTS.get(name);
  if (known && known !== 'tensorMap') return known;
  if (bytes > 8) return undefined;
  if (tag === Tag.base) return `${ENCODINGS[encoding] ?? 'u'}${bytes * 8}` as CppScalar;
  if (tag !== Tag.enumeration) return undefined;
  // The underlying type is not recorded, so it is taken to be signed only if a value needs that.
  const signed = children.some(({ constant = 0 }) => constant < 0);
  return `${signed ? 'i' : 'u'}${bytes * 8}` as CppScalar;
}

/**
 * The memory that a pointer to `type` takes. A struct of floats of one type, such as `float4`, takes
 * that type. Other structs, such as `uint4`, enums, whose sign is unknown, and plain `char` stand for bytes of any kind.
 */
function elementOf(type: Entry): CppScalar | 'void' {
  if (type.tag === Tag.array) return elementOf(bare(type.type));
  if (type.tag === Tag.enumeration || (type.tag === Tag.base && type.name === 'char'))
    return 'void';
  const scalar = scalarOf(type);
  if (scalar) return scalar;
  const [first, ...others] = new Set(membersOf(type).map((member) => elementOf(bare(member.type))));
  return others.length === 0 && first?.includes('f') ? first : 'void';
}

/** A struct's members with those of its bases, or nothing if some cannot be set by name. */
function fieldsOf(struct: Entry, start = 0): CppField[] | undefined {
  if (!STRUCTS.includes(struct.tag)) return undefined;
  const fields: CppField[] = [];
  for (const { name, type, bits, offset = 0 } of membersOf(struct)) {
    const own = name && !BASE_MEMBER.test(name);
    const added = own
      ? [{ name, offset: start + offset, type: typeOf(type) }]
      : fieldsOf(bare(type), start + offset);
    if (bits !== undefined || !added) return undefined;
    fields.push(...added);
  }
  return new Set(fields.map(({ name }) => name)).size === fields.length ? fields : undefined;
}

function typeOf(declared: Entry | undefined): CppType {
  const type = bare(declared);
  const { tag, name, bytes = 0 } = type;
  if (POINTERS.includes(tag)) {
    return { pointer: elementOf(bare(type.type)), ...(isConst(type.type) && { const: true }) };
  }
  if (tag === Tag.array) {
    const wrap = (array: CppType, { count = 0 }: Entry) => ({ array, length: count });
    return type.children.reduceRight<CppType>(wrap, typeOf(type.type));
  }
  if (tag === Tag.base && name === 'bool') return 'bool';
  const simple = KNOWN_STRUCTS.get(name) ?? scalarOf(type);
  if (simple) return simple;
  const fields = fieldsOf(type);
  return fields ? { fields, bytes } : { array: 'u8', length: bytes };
}

/** A declaration, for people to read. */
function spell(type = VOID, declarator = ''): string {
  if (type.name) return `${type.name} ${declarator}`.trim();
  if (POINTERS.includes(type.tag)) return spell(type.type, `*${declarator}`);
  if (type.tag === Tag.array) {
    const lengths = type.children.map(({ count }) => `[${count}]`).join('');
    return spell(type.type, `(${declarator})${lengths}`);
  }
  const inner = spell(type.type, declarator);
  return type.tag === Tag.const && type.type?.tag !== Tag.pointer ? `const ${inner}` : inner;
}

/** The symbols of the kernels in PTX. */
export function entriesIn(ptx: string): string[] {
  return [...ptx.matchAll(/^(?:\.\w+ )*\.entry ([\w$]+)/gm)].map(([, symbol]) => symbol);
}

/** A kernel in debug information. */
export interface DebugKernel {
  name: string;
  symbol: string;
  parameters: Entry[];
}

/** Describes kernels, each under its name expressions, or else its name if that is unique, or else its symbol. */
export function describeKernels(
  kernels: readonly DebugKernel[],
  expressions: readonly [symbol: string, expression: string][],
): KernelDescriptions {
  const uses = new Map<string, number>();
  for (const { name } of kernels) uses.set(name, (uses.get(name) ?? 0) + 1);
  return Object.fromEntries(
    kernels.flatMap(({ name, symbol, ...kernel }) => {
      const parameters = kernel.parameters.map(({ name, type }) => ({
        cpp: spell(type, name),
        type: typeOf(type),
      }));
      const keys = expressions.flatMap(([lowered, expression]) =>
        lowered === symbol ? expression : [],
      );
      if (keys.length === 0) keys.push(uses.get(name) === 1 ? name : symbol);
      return keys.map((key): [string, KernelDescription] => [key, { symbol, parameters }]);
    }),
  );
}
