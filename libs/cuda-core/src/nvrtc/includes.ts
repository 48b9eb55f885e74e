/** Literals, so that what looks like a comment inside one is not taken for one, and comments. */
const LITERAL_OR_COMMENT =
  /\b(?:u8|[uUL])?R"([^\s()\\]{0,16})\([^]*?(?:\)\1"|$)|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|(?<!\d)'(?:[^'\\\n]|\\.){1,8}'|\/\/.*|\/\*[^]*?(?:\*\/|$)/g;

const INCLUDE =
  /(?:^[ \t]*(?:#|%:)[ \t]*(?:include(?:_next)?|import|embed)\b|\b__has_include(?:_next)?[ \t]*\()[ \t]*(?:"([^"\n]*)"|<([^>\n]*)>)?/gm;

const CLOCK = /\b__(?:DATE|TIME|TIMESTAMP)__\b/;

/**
 * The headers that a source may include or ask about, on any branch of any `#if`. Undefined when
 * its output may depend on more than those: on a header named by a macro, or on the clock.
 */
export function includedNames(source: string): string[] | undefined {
  const code = source
    .replace(/^\uFEFF/, '')
    .replace(/\\\r?\n/g, '')
    .replace(LITERAL_OR_COMMENT, (token) => (token.startsWith('/') ? ' ' : token))
    // A fallback for compilers that lack the operator asks about no header.
    .replace(/^[ \t]*#[ \t]*define[ \t]+__has_include.*/gm, '');
  const names = [...code.matchAll(INCLUDE)].map((match) => match[1] ?? match[2]);
  return CLOCK.test(code) || names.some((name) => name === undefined) ? undefined : names;
}
