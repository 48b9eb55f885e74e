import { type Declaration, type Header, type Member, resolveType } from './header';

/** The oldest driver that Warpline supports, as `cuDriverGetVersion` gives it. */
const OLDEST_DRIVER = 12000;

/** Names for which an older version than the rule's choice is the one in common use. */
const PINNED_REVISIONS: Readonly<Record<string, number>> = { cuCtxCreate: 2 };

/** How one argument crosses the C ABI. */
export type ArgumentKind =
  'i32' | 'u32' | 'u8' | 'u16' | 'u64' | 'f32' | 'handle' | 'ptr' | 'text' | 'struct';

/** One function of the `Driver` table. */
export interface Binding {
  name: string;
  symbol: string;
  /** The first driver version that exports the symbol. */
  since: number;
  parameters: { name: string; kind: ArgumentKind; type: string }[];
}

const SCALARS: Readonly<Record<string, ArgumentKind>> = {
  int: 'i32',
  unsigned: 'u32',
  'unsigned int': 'u32',
  uint32_t: 'u32',
  'unsigned char': 'u8',
  'unsigned short': 'u16',
  'unsigned long long': 'u64',
  uint64_t: 'u64',
  size_t: 'u64',
  float: 'f32',
};

function holdsFloats(header: Header, members: readonly Member[]): boolean {
  return members.some((member) => {
    const type = resolveType(header, member.type);
    const nested = member.members ?? header.structs.get(type) ?? [];
    return member.pointerDepth === 0 && (/float|double/.test(type) || holdsFloats(header, nested));
  });
}

function argumentKind(header: Header, parameter: Declaration): ArgumentKind {
  const { isConst, isArray, pointerDepth } = parameter;
  if (isConst && parameter.type === 'char' && pointerDepth === 1) return 'text';
  if (pointerDepth > 0 || isArray) return 'ptr';
  const type = resolveType(header, parameter.type);
  const pointer = header.aliases.get(type);
  if (pointer) return pointer.type === 'void' ? 'ptr' : 'handle';
  if (header.enums.has(type)) return 'i32';
  // Structs are passed as plain words, but floats would travel in registers of their own.
  const members = header.structs.get(type);
  if (members && !holdsFloats(header, members)) return 'struct';
  if (type in SCALARS) return SCALARS[type];
  throw new Error(`Cannot pass "${parameter.name}", of type ${type}`);
}

/** For each function in `cudaTypedefs.h`, the versions that brought its revisions, oldest first. */
export function parseRevisions(typedefs: string): Map<string, number[]> {
  const revisions = new Map<string, number[]>();
  for (const [, name, version] of typedefs.matchAll(/\*PFN_(\w+)_v(\d+)\)/g)) {
    const versions = new Set(revisions.get(name)).add(Number(version));
    revisions.set(
      name,
      [...versions].sort((a, b) => a - b),
    );
  }
  return revisions;
}

/**
 * Chooses the symbol for each name. A name means what `cuda.h` maps it to, unless the oldest
 * supported driver lacks that: then it means an older revision, and the newest keeps its suffix.
 *
 * @param legacy - The header as the driver's own build sees it, with every old prototype.
 */
export function chooseBindings(
  header: Header,
  legacy: Header,
  revisions: Map<string, number[]>,
): Binding[] {
  const bindings: Binding[] = [];
  const add = (name: string, symbol: string, since: number): void => {
    const declared = header.functions.get(symbol) ?? legacy.functions.get(symbol);
    if (!declared) throw new Error(`cuda.h has no prototype for ${symbol}`);
    const parameters = declared.map((parameter) => ({
      ...parameter,
      kind: argumentKind(header, parameter),
    }));
    bindings.push({ name, symbol, since, parameters });
  };
  const mappedNames = new Map<string, string>();
  for (const [name, value] of header.macros) {
    const symbol = /\bcu\w+/.exec(value)?.[0];
    if (name.startsWith('cu') && symbol) mappedNames.set(symbol, name);
  }

  for (const symbol of header.functions.keys()) {
    const base = symbol.replace(/_v\d$/, '');
    const versions = revisions.get(base);
    if (!versions) throw new Error(`cudaTypedefs.h gives no version for ${symbol}`);
    const since = symbol === base ? versions[0] : versions[versions.length - 1];
    const name = mappedNames.get(symbol) ?? symbol;
    if (name === base && symbol !== base && since > OLDEST_DRIVER) {
      const supported = versions.filter((version) => version <= OLDEST_DRIVER).length;
      const revision = PINNED_REVISIONS[name] ?? Math.max(supported, 1);
      add(name, revision === 1 ? name : `${name}_v${revision}`, versions[revision - 1]);
      add(symbol, symbol, since);
    } else {
      add(name, symbol, since);
      if (name !== base && name !== symbol) add(symbol, symbol, since);
    }
  }
  return bindings;
}
