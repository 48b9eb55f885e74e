// XGrammar's own rules let numbers past their bounds, such as 1.5 for a maximum of 1. So a bounded
// number goes through it as a constant, in whose place our rule is put.

/** A schema's bounds on a number. */
export interface Bounds {
  readonly minimum?: number;
  readonly maximum?: number;
  readonly exclusiveMinimum?: number;
  readonly exclusiveMaximum?: number;
}

/** The most digits after the point in a bounded number. */
const DECIMALS = 9;

/** The first multiple of 10 ** -decimals, in those units, that is above a bound once it is parsed. */
function firstAbove(bound: number, decimals: number, isOpen: boolean): bigint {
  const passes = (units: bigint) => {
    const value = Number(`${units}e-${decimals}`);
    return isOpen ? value > bound : value >= bound;
  };
  const most = BigInt(Number.MAX_SAFE_INTEGER) * 10n ** BigInt(decimals);
  let [low, high] = [-most, most + 1n];
  while (low < high) {
    const middle = (low + high) >> 1n;
    if (passes(middle)) high = middle;
    else low = middle + 1n;
  }
  return low;
}

/** The constant that stands for the numbers within some bounds, unless there are none. */
export function placeholderFor(bounds: Bounds, isInteger: boolean): string | undefined {
  const decimals = isInteger ? 0 : DECIMALS;
  const first = (closed: number, open: number) =>
    firstAbove(Math.max(closed, open), decimals, open >= closed);
  const low = first(bounds.minimum ?? -Infinity, bounds.exclusiveMinimum ?? -Infinity);
  const high = -first(-(bounds.maximum ?? Infinity), -(bounds.exclusiveMaximum ?? Infinity));
  return low > high ? undefined : `warpline-range ${low} ${high} ${decimals}`;
}

/** A grammar in EBNF, with a rule in the place of each of those constants. */
export function withRanges(grammar: string): string {
  const placeholder = /"\\"warpline-range (-?\d{1,25}) (-?\d{1,25}) (\d)\\""/g;
  const rules = new Map<string, string>();
  const replaced = grammar.replace(placeholder, (_, low, high, decimals) => {
    const name = `range_${low}_${high}_${decimals}`;
    if (!rules.has(name)) rules.set(name, signed(BigInt(low), BigInt(high), Number(decimals)));
    return name;
  });
  return [replaced, ...[...rules].map(([name, rule]) => `${name} ::= ${rule}`)].join('\n');
}

function signed(low: bigint, high: bigint, decimals: number): string {
  const negative = unsigned(high < 0n ? -high : 1n, -low, decimals).map((rule) => `"-" ${rule}`);
  return [...negative, ...unsigned(low > 0n ? low : 0n, high, decimals)].join(' | ');
}

/** A rule for each length of the numbers from `low` to `high`. */
function unsigned(low: bigint, high: bigint, decimals: number): string[] {
  const rules: string[] = [];
  for (let from = low; from <= high;) {
    const first = `${from}`.padStart(decimals + 1, '0');
    const next = 10n ** BigInt(first.length);
    const last = `${high < next ? high : next - 1n}`.padStart(first.length, '0');
    rules.push(digits(first, last, first.length - decimals));
    from = next;
  }
  return rules;
}

/** The digits from `low` to `high`, which are of one length and have `whole` before the point. */
function digits(low: string, high: string, whole: number): string {
  if (low === '') return '';
  const [first, last] = [Number(low[0]), Number(high[0])];
  const [lows, highs] = [low.slice(1), high.slice(1)];
  const [zeros, nines] = ['0'.repeat(lows.length), '9'.repeat(lows.length)];
  const part = (from: number, to: number, least: string, most: string) =>
    from > to ? [] : `[${from}-${to}] ${digits(least, most, whole - 1)}`;
  const [isCutBelow, isCutAbove] = [lows !== zeros, highs !== nines];
  const parts =
    first === last
      ? [part(first, last, lows, highs)]
      : [
          isCutBelow ? part(first, first, lows, nines) : [],
          part(first + Number(isCutBelow), last - Number(isCutAbove), zeros, nines),
          isCutAbove ? part(last, last, zeros, highs) : [],
        ];
  const mayEnd = whole <= 0 && first === 0 && !isCutBelow;
  return `(${whole === 0 ? '"." ' : ''}(${parts.flat().join(' | ')}))${mayEnd ? '?' : ''}`;
}
