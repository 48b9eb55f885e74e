import { types } from 'node:util';
import { invalid } from '../base/checks';
import { ArgumentError } from '../base/errors';

/** CUDA C++: text, or a file's bytes, which are passed on as they are. */
export type Source = string | Uint8Array;

/** How to compile CUDA C++. */
export interface CompileOptions {
  /**
   * What errors and `__FILE__` call the source. Quoted includes are looked for beside it.
   * @defaultValue `kernel.cu`
   */
  readonly fileName?: string;
  /** The architecture, such as `sm_90` or `sm_90a`. By default, the device's where there is one. */
  readonly arch?: string;
  /** The text of headers, by the name that `#include` gives. */
  readonly headers?: Readonly<Record<string, Source>>;
  /** Folders of headers on disk, searched before the toolkit's. */
  readonly includePaths?: readonly string[];
  /** Macros. `true` and `false` become 1 and 0. */
  readonly defines?: Readonly<Record<string, string | number | bigint | boolean>>;
  /** Templates to instantiate and C++ names to look up, such as `reduce<float, 256>`, besides the source's `// @instance` lines. */
  readonly nameExpressions?: readonly string[];
  /** The most registers that a thread may use, in kernels that have no `__launch_bounds__`. */
  readonly maxRegisters?: number;
  /** Makes code for `ctx.link`, which may use functions and variables of other sources. */
  readonly relocatable?: boolean;
  /** More NVRTC options, such as `--use_fast_math`. */
  readonly flags?: readonly string[];
  /** `false` to bypass the disk cache, or a folder to keep it in. */
  readonly cache?: boolean | string;
  /** Stops the compiler. */
  readonly signal?: AbortSignal;
}

/** How to compile with no device at hand. */
export interface OfflineCompileOptions extends CompileOptions {
  /**
   * What to make. A cubin runs on one architecture, so it needs `arch`.
   * @defaultValue `ptx`
   */
  readonly kind?: 'ptx' | 'cubin';
}

/**
 * A compilation as NVRTC sees it. It holds copies, so the caller may change its options meanwhile.
 * @internal
 */
export interface Program {
  /** Like each header's text, it has one character for each byte. */
  source: string;
  fileName: string;
  headers: [name: string, text: string][];
  flags: string[];
  nameExpressions: string[];
  /** What relative paths are relative to. */
  cwd: string;
}

const MAX_REGISTERS = 255;

function refuse(name: string, wanted: string, value: unknown, limit?: number): never {
  throw invalid(name, wanted, value, limit);
}

/** NVRTC takes C strings, and would quietly stop reading at a NUL. */
function text(name: string, value: unknown): string {
  if (typeof value !== 'string' || value.includes('\0'))
    refuse(name, 'a string with no NUL', value);
  return value;
}

/**
 * A source as one character for each byte, without a byte-order mark.
 * @internal
 */
export function sourceBytes(name: string, source: unknown): string {
  const bytes = Buffer.from(types.isUint8Array(source) ? source : text(name, source));
  const characters = bytes.toString('latin1');
  if (characters.includes('\0')) {
    const message = `${name} holds NUL bytes, so it is binary or its encoding is UTF-16. Save it as UTF-8`;
    throw new ArgumentError('INVALID_ARGUMENT', message, name);
  }
  return characters.replace(/^\xef\xbb\xbf/, '');
}

/**
 * Part of such a source, as text.
 * @internal
 */
export function fromBytes(characters: string): string {
  return Buffer.from(characters, 'latin1').toString();
}

/**
 * What follows each `// @name` that starts a line of such a source.
 * @internal
 */
export function directives(source: string, name: string): string[] {
  const lines = source.matchAll(new RegExp(`^[ \\t]*//[ \\t]*@${name}[ \\t](.*)`, 'gm'));
  return Array.from(lines, ([, rest]) => fromBytes(rest).trim());
}

function texts(name: string, values: unknown = []): string[] {
  if (!Array.isArray(values)) refuse(name, 'an array of strings', values);
  return Array.from(values, (value, i) => text(`${name}[${i}]`, value));
}

function entries(name: string, record: unknown = {}): [string, unknown][] {
  if (typeof record !== 'object' || !record || Symbol.iterator in record) {
    refuse(name, 'a plain object', record);
  }
  return Object.entries(record);
}

function macro([name, value]: [string, unknown]): [name: string, body: string] {
  if (!/^[A-Za-z_]\w*(\([\w, .]*\))?$/.test(name)) refuse("A macro's name", 'an identifier', name);
  if (typeof value === 'boolean') return [name, String(Number(value))];
  if (typeof value === 'bigint' || Number.isFinite(value)) return [name, String(value)];
  if (typeof value !== 'string' || /[\0\r\n]|\\\s*$/.test(value)) {
    refuse(`defines.${name}`, 'one line of text, a finite number or a boolean', value);
  }
  return [name, value];
}

/**
 * A `-D` also applies to NVRTC's built-in header, where a macro such as `T` wrecks its templates.
 * So only the macros that are meant for that header are flags, and the rest go before the source.
 */
function placeMacros(defines: unknown): { flags: string[]; preamble: string } {
  const flags: string[] = [];
  let preamble = '';
  for (const [name, body] of entries('defines', defines).map(macro)) {
    if (/^(_|CUDA_|NDEBUG$)/.test(name)) flags.push(`-D${name}=${body}`);
    else preamble += `#define ${name} ${body}\n`;
  }
  return { flags, preamble: preamble && `${preamble}#line 1\n` };
}

function registerFlags(count: number | undefined): string[] {
  if (count === undefined) return [];
  if (!Number.isInteger(count) || count < 1 || count > MAX_REGISTERS) {
    refuse('maxRegisters', `an integer from 1 to ${MAX_REGISTERS}`, count, MAX_REGISTERS);
  }
  return [`--maxrregcount=${count}`];
}

/**
 * The number and the suffix of an architecture such as `sm_90a` or `compute_90`.
 * @internal
 */
export function parseArch(arch: string): { number: number; suffix: string } {
  const match = /^(?:sm|compute)_(\d{2,3})([af]?)$/.exec(arch);
  if (!match) refuse('arch', 'an architecture such as sm_90', arch);
  return { number: Number(match[1]), suffix: match[2] };
}

/**
 * Checks the options, and turns them into NVRTC's.
 * @internal
 */
export function toProgram(source: Source, options: OfflineCompileOptions): Program {
  const { kind, arch, cache } = options;
  if (kind !== undefined && kind !== 'ptx' && kind !== 'cubin')
    refuse('kind', 'ptx or cubin', kind);
  if (arch !== undefined) parseArch(arch);
  if (cache === '' || !['undefined', 'boolean', 'string'].includes(typeof cache)) {
    refuse('cache', 'a boolean or a folder', cache);
  }
  const flags = texts('flags', options.flags);
  const archFlag = flags.find((flag) => /^\s*(-arch|--gpu-architecture)\b/.test(flag));
  if (archFlag) refuse('The architecture', 'given by the arch option', archFlag);
  const macros = placeMacros(options.defines);
  const bytes = sourceBytes(options.fileName ?? 'The source', source);
  const fileName = text('fileName', options.fileName ?? 'kernel.cu');
  return {
    source: sourceBytes('defines', macros.preamble) + bytes,
    fileName,
    headers: entries('headers', options.headers).map(([name, header]) => [
      text("A header's name", name),
      sourceBytes(`The header ${JSON.stringify(name)}`, header),
    ]),
    flags: [
      ...texts('includePaths', options.includePaths).map((path) => `-I${path || '.'}`),
      ...macros.flags,
      ...registerFlags(options.maxRegisters),
      ...(options.relocatable ? ['--relocatable-device-code=true'] : []),
      ...flags,
    ],
    nameExpressions: [
      ...new Set([
        ...directives(bytes, 'instance'),
        ...texts('nameExpressions', options.nameExpressions),
      ]),
    ],
    cwd: process.cwd(),
  };
}
