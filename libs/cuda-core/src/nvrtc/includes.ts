import { readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute } from 'node:path';
import { fromBytes, type Program } from './options';

/** A flag that adds a folder of headers. */
export const INCLUDE_FLAG = /^(?:-I=?|--include-path=)(\S.*)$/;

/** Literals, so that what looks like a comment inside one is not taken for one, and comments. */
const LITERAL_OR_COMMENT =
  /\b(?:u8|[uUL])?R"([^\s()\\]{0,16})\([^]*?(?:\)\1"|$)|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|(?<!\d)'(?:[^'\\\n]|\\.){1,8}'|\/\/.*|\/\*[^]*?(?:\*\/|$)/g;

const INCLUDE =
  /(?:^[ \t]*(?:#|%:)[ \t]*(?:include(?:_next)?|import|embed)\b|\b__has_include(?:_next)?[ \t]*\()[ \t]*(?:"([^"\n]*)"|<([^>\n]*)>)?/gm;

const CLOCK = /\b__(?:DATE|TIME|TIMESTAMP)__\b/;

/** A source with its lines joined and its comments left out. */
export function withoutComments(source: string): string {
  return source
    .replace(/^\xef\xbb\xbf/, '')
    .replace(/\\\r?\n/g, '')
    .replace(LITERAL_OR_COMMENT, (token) => (token.startsWith('/') ? ' ' : token));
}

/**
 * The headers that a source may include or ask about, on any branch of any `#if`. Undefined when
 * its output may depend on more than those: on a header named by a macro, or on the clock.
 */
export function includedNames(source: string): string[] | undefined {
  const code = withoutComments(source)
    // A fallback for compilers that lack the operator asks about no header.
    .replace(/^[ \t]*#[ \t]*define[ \t]+__has_include.*/gm, '');
  const names = [...code.matchAll(INCLUDE)].map((match) => match[1] ?? match[2]);
  return CLOCK.test(code) || names.some((name) => name === undefined)
    ? undefined
    : names.map(fromBytes);
}

/** The folders that flags add. */
export function includeFoldersOf(flags: readonly string[]): string[] {
  return flags.flatMap((flag) => INCLUDE_FLAG.exec(flag)?.[1] ?? []);
}

/** Not `path.join`, which would settle `link/..` without looking at the link. */
export function within(folder: string, name: string): string {
  return isAbsolute(name) ? name : `${folder}/${name}`;
}

/** The files that a program could include. */
export interface Includes {
  /** Every path at which NVRTC might look. */
  tried: string[];
  /** Which file each path that exists leads to. */
  found: [path: string, file: string][];
  /** Each file's bytes, as characters. */
  texts: Map<string, string>;
  /** Whether the output depends on nothing more. */
  complete: boolean;
}

/** NVRTC cannot list what it includes, so each name is tried in each folder where it might look. */
export async function followIncludes(program: Program): Promise<Includes> {
  const { fileName, source, headers, flags, cwd } = program;
  const everywhere = ['.', dirname(fileName), ...includeFoldersOf(flags)];
  const sources = [[fileName, source], ...headers];
  const tried = new Set<string>();
  const includes: Includes = { tried: [], found: [], texts: new Map(), complete: true };
  // The list grows as headers are found.
  for (const [includer, text] of sources) {
    const names = includedNames(text);
    if (!names) includes.complete = false;
    const folders = [dirname(includer), ...everywhere];
    const candidates = (names ?? [])
      .flatMap((name) => folders.map((folder) => within(folder, name)))
      .filter((path) => !tried.has(path) && tried.add(path));
    const paths = candidates.map((path) => within(cwd, path));
    includes.tried.push(...paths);
    const found = await Promise.all(paths.map((path) => stat(path).catch(() => undefined)));
    for (const [i, path] of paths.entries()) {
      if (!found[i] || found[i].isDirectory()) continue;
      if (!found[i].isFile()) return { ...includes, complete: false };
      const file = `${await realpath(dirname(path))}/${basename(path)}`;
      includes.found.push([candidates[i], file]);
      if (includes.texts.has(file)) continue;
      const header = await readFile(file, 'latin1');
      includes.texts.set(file, header);
      sources.push([file, header]);
    }
  }
  return includes;
}
