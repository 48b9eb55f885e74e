import { refuse } from '../refusal';

const STRING_OR_COMMENT = /"(?:[^"\\\n]|\\.)*"|\/\/.*|\/\*[^]*?\*\//g;
const PREAMBLE = /\.version\s+(\S+)\s+\.target\s+(\w+)(?:\s*,\s*\w+)*(?:\s+\.address_size\s+\d+)?/;
const FILE = /\.file\s+\d+\s+".*/g;
const FILE_NUMBER = /(\.file\s+|\.loc\s+|inlined_at\s+)(\d+)/g;
const WORD = /"(?:[^"\\\n]|\\.)*"|(?<![\w$.%])[A-Za-z_$][\w$]*/g;
const FILES_PER_UNIT = 10_000;

/** What the driver supplies. */
const BUILT_IN = ['vprintf', 'malloc', 'free', '__assertfail'];

/** A function or a variable at the top level. */
interface Item {
  text: string;
  name: string;
  linkage: string | undefined;
  isDefinition: boolean;
}

function itemOf(text: string): Item {
  // A function's results come before its name, in parentheses.
  const name = new RegExp(WORD).exec(text.replace(/\([^()]*\)/g, ' '))?.[0] ?? '';
  const linkage = /^\.(visible|extern|weak|common)\b/.exec(text)?.[1];
  const isRoutine = /^[^(={]*\.(func|entry)\b/.test(text);
  const isDefinition = isRoutine ? text.endsWith('}') : linkage !== 'extern';
  return {
    text,
    name,
    linkage: linkage ?? (/^\.entry/.test(text) ? 'visible' : undefined),
    isDefinition,
  };
}

/** Cuts a unit at each `;` or `}` that ends something at the top level. */
function itemsOf(code: string): Item[] {
  const texts: string[] = [];
  let [depth, start] = [0, 0];
  for (const { 0: mark, index } of code.matchAll(/\}\s*;|[{};]/g)) {
    if (mark !== ';') depth += mark === '{' ? 1 : -1;
    if (depth === 0) texts.push(code.slice(start, (start = index + mark.length)).trim());
  }
  return texts.filter((text) => !/^\.(section|pragma)/.test(text)).map(itemOf);
}

/** One unit, with its private symbols and file numbers made unlike any other's. */
function readUnit(text: string, unit: number) {
  const code = text
    .replace(STRING_OR_COMMENT, (token) => (token.startsWith('/') ? ' ' : token))
    .replace(FILE_NUMBER, (_, before, file) => `${before}${unit * FILES_PER_UNIT + Number(file)}`);
  const [preamble, version, target] =
    PREAMBLE.exec(code) ?? refuse('INVALID_PTX', `Image ${unit + 1} has no .version and .target`);
  const items = itemsOf(code.replace(preamble, '').replace(FILE, ''));
  const own = new Set(items.flatMap(({ name, linkage }) => (linkage ? [] : name)));
  const rename = (word: string) => (own.has(word) ? `${word}$${unit}` : word);
  const renamed = items.map((item) => itemOf(item.text.replace(WORD, rename)));
  return { version, target, files: code.match(FILE) ?? [], items: renamed };
}

/** Joins units of PTX into one, and refuses what NVIDIA's linker does: a symbol defined twice, or never. */
export function linkPtx(texts: readonly string[]): string {
  const units = texts.map(readUnit);
  const items = units.flatMap((unit) => unit.items);
  const definitions = new Map<string, Item>();
  const isWeak = ({ linkage }: Item) => linkage === 'weak' || linkage === 'common';
  for (const item of items.filter(({ isDefinition }) => isDefinition)) {
    const earlier = definitions.get(item.name);
    if (earlier && isWeak(item)) continue;
    if (earlier && !isWeak(earlier)) refuse('UNKNOWN', `Multiple definition of '${item.name}'`);
    definitions.set(item.name, item);
  }
  const declarations = items.filter(({ isDefinition }) => !isDefinition);
  for (const { name, text } of declarations) {
    // Dynamic shared memory is declared, and never defined.
    if (definitions.has(name) || BUILT_IN.includes(name) || /\.shared\b/.test(text)) continue;
    refuse('UNKNOWN', `Undefined reference to '${name}'`, { name });
  }
  const newest = (values: string[]) =>
    values.sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))[0];
  return [
    `.version ${newest(units.map(({ version }) => version))}`,
    `.target ${newest(units.map(({ target }) => target))}`,
    '.address_size 64',
    ...[...declarations, ...definitions.values()].map(({ text }) => text),
    ...units.flatMap(({ files }) => files),
  ].join('\n');
}
