const DAY = [
  '(0[13578]|1[02])-(0[1-9]|[12]\\d|3[01])',
  '(0[469]|11)-(0[1-9]|[12]\\d|30)',
  '02-(0[1-9]|1\\d|2[0-8])',
].join('|');
const LEAP_YEAR = '\\d\\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00';
const DATE = `(\\d{4}-(${DAY})|(${LEAP_YEAR})-02-29)`;
const CLOCK = '([01]\\d|2[0-3]):[0-5]\\d';
const TIME = `${CLOCK}:[0-5]\\d(\\.\\d{1,9})?(Z|[+-]${CLOCK})`;
/** Six of these are within a host name's 253 characters. */
const LABEL = '[a-z\\d]([a-z\\d-]{0,39}[a-z\\d])?';
const WORDS = '[a-z\\d]+(-[a-z\\d]+)*';
const BYTE = '(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)';
const HEX = '[\\da-f]{1,4}';

/** The formats that are enforced. Those for which XGrammar lets invalid values through have a pattern. */
export const FORMATS = new Map<unknown, string | undefined>([
  ['date', DATE],
  ['time', TIME],
  ['date-time', `${DATE}T${TIME}`],
  ['hostname', `${LABEL}(\\.${LABEL}){0,5}`],
  ['email', `[\\w+-]+(\\.[\\w+-]+)*@${WORDS}(\\.${WORDS})+`],
  ['ipv4', `${BYTE}(\\.${BYTE}){3}`],
  ['ipv6', `(${HEX}(:${HEX}){7}|(${HEX}(:${HEX}){0,3})?::(${HEX}(:${HEX}){0,2})?)`],
  ['uuid4', '[\\da-f]{8}-[\\da-f]{4}-4[\\da-f]{3}-[89ab][\\da-f]{3}-[\\da-f]{12}'],
  ['duration', undefined],
  ['uuid', undefined],
  ['uri', undefined],
]);

/** An escape, a class or a character of a regular expression. */
const ATOM = /\\(?:u[\da-f]{4}|x[\da-f]{2}|.)|\[(?:\\.|[^\]\\])*\]|./gis;

/**
 * The grammar matches a pattern against the JSON text, where a bare quote or backslash would break
 * it. This narrows what can match those, or gives nothing if it cannot.
 */
export function withinQuotes(pattern: string): string | undefined {
  const atoms = (pattern.match(ATOM) ?? []).map((atom) => {
    // XGrammar takes these for ASCII alone in a class.
    if (/^\[.*(?<!\\)\\[DSW]/s.test(atom)) return undefined;
    if (atom === '^' || atom === '$') return '';
    if (!/^[.["\\]/.test(atom) || !new RegExp(atom).test('"\\')) return atom;
    if (atom === '.') return '[^"\\\\]';
    if (/^\\[DSW]$/.test(atom)) return `[^"\\\\${atom.toLowerCase()}]`;
    return /^\[\^[^-]/.test(atom) ? `[^"\\\\${atom.slice(2)}` : undefined;
  });
  // Without the parentheses, one alternative would take the opening quote and another the closing one.
  return atoms.includes(undefined) ? undefined : `(${atoms.join('')})`;
}
