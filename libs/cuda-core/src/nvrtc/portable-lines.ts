import { relative } from 'node:path';

const FILE = /^\s\.file\s+(\d+) "(.*)".*\n/gm;
const PLACE = /^(\s\.loc\s+(\d+) \d+ \d+).*\n/gm;
const FUNCTION_NAMES = /^\s\.section\s+\.debug_str\s+\{[^}]*\}\n?/m;

function unescaped(name: string): string {
  const bytes = name.replace(/\\(?:([0-7]{3})|(.))/g, (_, octal?: string, other = '') =>
    octal ? String.fromCharCode(parseInt(octal, 8)) : other,
  );
  return /[^\0-\x7f]/.test(name) ? bytes : Buffer.from(bytes, 'latin1').toString();
}

/**
 * PTX whose line information is the same on every machine. Files are named from `folder`, and code from
 * the `toolkit`'s folders counts as the line that calls it, whose `.loc` comes just before.
 */
export function withPortableLines(ptx: string, folder: string, toolkit: readonly string[]): string {
  const own = new Set<string>();
  return ptx
    .replace(FILE, (_, index: string, name: string) => {
      const path = unescaped(name);
      if (toolkit.some((include) => !relative(include, path).startsWith('..'))) return '';
      own.add(index);
      return `\t.file\t${index} "${relative(folder, path).replace(/["\\]/g, '\\$&')}"\n`;
    })
    .replace(PLACE, (_, place: string, index: string) => (own.has(index) ? `${place}\n` : ''))
    .replace(FUNCTION_NAMES, '');
}
