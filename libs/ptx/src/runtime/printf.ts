import { toUnits } from '../numeric/float64';

/** The arguments of a `printf`, each aligned to its own size. */
export interface PrintfArguments {
  next(bytes: 4 | 8): bigint;
  text(address: bigint, maxLength: number): string;
}

const CONVERSION = /%([-+ #0]{0,8})(\*|[1-9]\d*)?(?:\.(\*|\d*))?(hh|h|ll|[lzjtL])?([a-zA-Z%])/g;
/** Widths and precisions are cut to this, so that a wild one cannot exhaust memory. */
const MAX_FIELD = 4096;

/** `value * 10^places` as a whole number, with exact ties going to even, as in C. */
function scaled(value: number, places: number): bigint {
  const numerator = toUnits(value) * 10n ** BigInt(Math.max(places, 0));
  const denominator = (10n ** BigInt(Math.max(-places, 0))) << 1074n;
  const whole = numerator / denominator;
  return 2n * (numerator % denominator) + (whole & 1n) > denominator ? whole + 1n : whole;
}

function withPoint(digits: bigint, places: number, keepPoint: boolean): string {
  const text = digits.toString().padStart(places + 1, '0');
  const split = text.length - places;
  return `${text.slice(0, split)}${places > 0 || keepPoint ? '.' : ''}${text.slice(split)}`;
}

/** The decimal exponent of a value once it is rounded to `places + 1` digits. */
function exponentOf(value: number, places: number): number {
  if (value === 0) return 0;
  let exponent = Math.floor(Math.log10(value)) - 1;
  while (scaled(value, places - exponent).toString().length > places + 1) exponent++;
  return exponent;
}

function scientific(value: number, places: number, keepPoint: boolean): string {
  const exponent = exponentOf(value, places);
  const suffix = `e${exponent < 0 ? '-' : '+'}${String(Math.abs(exponent)).padStart(2, '0')}`;
  return withPoint(scaled(value, places - exponent), places, keepPoint) + suffix;
}

function hexadecimal(bits: bigint, precision: number | undefined): string {
  const field = Number((bits >> 52n) & 0x7ffn);
  const significand = (bits & (2n ** 52n - 1n)) + (field ? 2n ** 52n : 0n);
  const exponent = significand ? Math.max(field, 1) - 1023 : 0;
  const places = Math.min(precision ?? 13, 13);
  const rounded = scaled(Number(significand) / 16 ** (13 - places), 0);
  const digits = rounded.toString(16).padStart(places + 1, '0');
  const fraction =
    precision === undefined
      ? digits.slice(1).replace(/0+$/, '')
      : digits.slice(1).padEnd(precision, '0');
  return `${digits[0]}${fraction && '.'}${fraction}p${exponent < 0 ? '' : '+'}${exponent}`;
}

function decimal(value: number, style: string, precision: number, alternate: boolean): string {
  if (style === 'f') return withPoint(scaled(value, precision), precision, alternate);
  if (style === 'e') return scientific(value, precision, alternate);
  const places = Math.max(precision, 1) - 1;
  const exponent = exponentOf(value, places);
  const text =
    exponent < -4 || exponent > places
      ? scientific(value, places, alternate)
      : decimal(value, 'f', places - exponent, alternate);
  return alternate ? text : text.replace(/(?:\.0*|(\.\d*[1-9])0*)(?=e|$)/, '$1');
}

interface Specification {
  readonly flags: string;
  readonly precision: number | undefined;
  readonly length: string;
  /** The conversion, in lower case. */
  readonly style: string;
}

/** A converted value. Zero padding goes between the prefix and the body. */
type Field = [prefix: string, body: string, mayPadWithZeros: boolean];

function signOf(negative: boolean, flags: string): string {
  return negative ? '-' : (['+', ' '].find((flag) => flags.includes(flag)) ?? '');
}

function convertFloat(bits: bigint, { flags, precision, style }: Specification): Field {
  const value = Math.abs(new Float64Array(BigUint64Array.of(bits).buffer)[0]);
  const sign = signOf(bits >> 63n === 1n, flags);
  if (!Number.isFinite(value)) return [sign, Number.isNaN(value) ? 'nan' : 'inf', false];
  if (style === 'a') return [`${sign}0x`, hexadecimal(bits, precision), true];
  return [sign, decimal(value, style, precision ?? 6, flags.includes('#')), true];
}

function convertInteger(args: PrintfArguments, specification: Specification): Field {
  const { flags, precision, length, style } = specification;
  const bits = { '': 32, h: 16, hh: 8 }[length] ?? 64;
  const signed = style === 'd' || style === 'i';
  const value = (signed ? BigInt.asIntN : BigInt.asUintN)(bits, args.next(bits > 32 ? 8 : 4));
  const digits = (value < 0n ? -value : value).toString({ x: 16, o: 8 }[style] ?? 10);
  const body = value === 0n && precision === 0 ? '' : digits.padStart(precision ?? 0, '0');
  let prefix = signed ? signOf(value < 0n, flags) : '';
  if (flags.includes('#') && style === 'x' && value !== 0n) prefix = '0x';
  if (flags.includes('#') && style === 'o' && !body.startsWith('0')) prefix = '0';
  return [prefix, body, precision === undefined];
}

function convert(args: PrintfArguments, specification: Specification): Field {
  const { style, precision } = specification;
  if ('diuxo'.includes(style)) return convertInteger(args, specification);
  if (style === 'c') return ['', String.fromCharCode(Number(args.next(4) & 0xffn)), false];
  const bits = args.next(8);
  if (style === 's') return ['', bits ? args.text(bits, precision ?? Infinity) : '(null)', false];
  if (style === 'p') return ['', bits ? `0x${bits.toString(16)}` : '(nil)', false];
  return convertFloat(bits, specification);
}

/** Formats as C does. Strings hold one byte in each character. */
export function formatPrintf(format: string, args: PrintfArguments): string {
  const count = (text: string) => {
    const value = text === '*' ? Number(BigInt.asIntN(32, args.next(4))) : Number(text);
    return Math.max(-MAX_FIELD, Math.min(value, MAX_FIELD));
  };
  return format.replace(CONVERSION, (whole: string, ...groups: (string | undefined)[]) => {
    const [flags = '', widthText = '0', precisionText, length = '', letter = ''] = groups;
    if (!'diuxXocspfFeEgGaA'.includes(letter)) return letter === '%' ? '%' : whole;
    const width = count(widthText);
    const given = precisionText === undefined ? -1 : count(precisionText);
    const style = letter.toLowerCase();
    const precision = given < 0 ? undefined : given;
    const [prefix, body, mayPadWithZeros] = convert(args, { flags, precision, length, style });
    let text = (prefix + body).padStart(width);
    if (width < 0 || flags.includes('-')) text = (prefix + body).padEnd(Math.abs(width));
    else if (mayPadWithZeros && flags.includes('0')) {
      text = prefix + body.padStart(width - prefix.length, '0');
    }
    return letter === style ? text : text.toUpperCase();
  });
}
