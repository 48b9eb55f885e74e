import { readFile, realpath } from 'node:fs/promises';
import { basename, dirname, parse, resolve } from 'node:path';
import { invalid, toName, checkOptions } from '../base/checks';
import { DEBUG_FLAG } from './cache-key';
import { type Compilation, compileProgram } from './compile';
import { CompileError } from './compile-error';
import { entriesIn } from './describe-kernels';
import { followIncludes } from './includes';
import type { KernelDescription, KernelDescriptions } from './kernel-description';
import { chooseNvrtc, type Nvrtc } from './nvrtc-library';
import { type CompileOptions, directives, parseArch, toProgram } from './options';
import { withPortableLines } from './portable-lines';
import { offlineOutput } from './target';

/** Device code for one architecture. */
export interface TargetCode {
  /** The oldest architecture that runs it, such as `sm_70`. */
  readonly target: string;
  /** The code. */
  readonly ptx: string;
}

/** What a module written by `warpline compile` exports. Its own `ptx` is for its oldest target. */
export interface GeneratedModule<
  Kernels extends KernelDescriptions = KernelDescriptions,
> extends TargetCode {
  /** The name of the `.cu` file. */
  readonly source: string;
  /** That name without its extension. */
  readonly module: string;
  /** The symbols of the kernels in `ptx`. */
  readonly entries: readonly string[];
  /** The kernels of all targets, with their C++ types. */
  readonly kernels: Kernels;
  /** The code for its other targets, oldest first. The last that the device runs is loaded. */
  readonly laterTargets?: readonly TargetCode[];
}

/** Options of {@link generateModule}. */
export interface GenerateOptions extends Omit<CompileOptions, 'arch' | 'fileName'> {
  /** The architectures, in place of the file's `// @target` line. The default is the oldest. */
  readonly targets?: readonly string[];
  /** The export is this name in camel case, followed by `Module`. The default is the file's name. */
  readonly name?: string;
  /** The module's language. The default is `ts`, and `js` is an ES module typed by JSDoc. */
  readonly language?: 'ts' | 'js';
  /** Whether the code names its source lines, for the simulator's reports and for profilers. Defaults to true. */
  readonly lineInfo?: boolean;
}

/** A `.cu` file as a TypeScript module. */
export interface Generation {
  /** The module's source. It imports nothing. */
  readonly text: string;
  /** The name of its export. */
  readonly exportName: string;
  /** Its targets, oldest first. */
  readonly targets: readonly string[];
  /** Its kernels. */
  readonly kernels: KernelDescriptions;
  /** The compiler's warnings. */
  readonly log: string;
}

/** A C++ function with no body, which no driver can load. NVRTC 12.0 leaves `__dp4a` so. */
const UNDEFINED_FUNCTION = /^\.extern \.func\b.*?\b(_Z\w+)$/m;
const RELOCATABLE_FLAG = /^--?(dc|device-c|(rdc|relocatable-device-code)=true)$/;

/** A file with its `// @` lines applied. It compiles in its own folder, so the code names no path. */
async function readProgram(path: string, options: GenerateOptions) {
  const given = toProgram(await readFile(toName(path, 'The path')), {
    ...options,
    fileName: basename(path),
    includePaths: options.includePaths?.map((folder) => resolve(folder)),
  });
  const words = (name: string) =>
    directives(given.source, name).flatMap((line) => line.split(/\s+/));
  const program = {
    ...given,
    flags: [...words('options'), ...given.flags],
    cwd: resolve(dirname(path)),
  };
  return { program, targets: options.targets ?? words('target') };
}

/**
 * The paths on which a `.cu` file's code depends, for a watcher: the file, its headers other than the
 * toolkit's, and the places where a header is looked for but is not.
 */
export async function sourcePathsOf(path: string, options?: GenerateOptions): Promise<string[]> {
  const { program } = await readProgram(path, checkOptions(options));
  return [resolve(path), ...(await followIncludes(program)).tried];
}

/** Every target's kernels together. A kernel may be missing from some, but may not differ. */
function mergeKernels(file: string, sets: KernelDescriptions[]): KernelDescriptions {
  const merged = new Map<string, KernelDescription>();
  const shape = ({ symbol, parameters }: KernelDescription) =>
    JSON.stringify([symbol, parameters.map(({ type }) => type)]);
  for (const kernels of sets) {
    for (const [name, kernel] of Object.entries(kernels)) {
      if (shape(merged.get(name) ?? kernel) !== shape(kernel)) {
        throw failure(`Kernel ${name} of ${file} has different parameters for different targets`);
      }
      merged.set(name, kernel);
    }
  }
  return Object.fromEntries(merged);
}

/** A warning of the kernels whose types could not be told, which then need a signature. */
function untypedKernels(file: string, { ptx, kernels }: Compilation): string {
  const typed = new Set(Object.values(kernels).map(({ symbol }) => symbol));
  const untyped = entriesIn(ptx).filter((symbol) => !typed.has(symbol));
  if (untyped.length === 0) return '';
  return `${file}: warning: NVRTC does not tell the types of ${untyped.join(', ')} under -G, so each needs a signature`;
}

const failure = (summary: string) => new CompileError('COMPILE_FAILED', summary, '');

/** PTX without the compiler's build, nor its count of calls, which runs on from one source to the next. */
function reproducible(ptx: string): string {
  const numbers = new Map<string, number>();
  const renumber = (label: string) => {
    if (!numbers.has(label)) numbers.set(label, numbers.size);
    return `prototype_${numbers.get(label)}`;
  };
  return ptx
    .slice(ptx.search(/^\.version/m))
    .replace(/ \/\/ callseq .*/g, '')
    .replace(/\bprototype_\d+(?= : \.callprototype|;$)/gm, renumber)
    .trimEnd();
}

/** NVRTC 12.0 keeps a variable for every `constexpr` member in every header, which each load would allocate. */
function withoutUnusedConstants({ ptx, names }: Compilation): string {
  const seen = new Set<string>();
  const used = new Set(names.values());
  for (const [name] of ptx.matchAll(/\b_Z\w+/g)) (seen.has(name) ? used : seen).add(name);
  return ptx.replace(/^\.global \.align \d+ \.\w+ (_Z\w+).*;\n/gm, (line, name: string) =>
    used.has(name) ? line : '',
  );
}

/** In a source with only templates, the names of private symbols end in a hash and the compiler's process id. */
function withoutProcessId(text: string): string {
  return text.replace(/(\d+)(_(?:INTERNAL|GLOBAL__N)_\w+)/g, (_, length: string, rest: string) => {
    const name = rest.slice(0, Number(length)).replace(/_[\da-f]{8}_\d+$/, '_0');
    return `${name.length}${name}${withoutProcessId(rest.slice(Number(length)))}`;
  });
}

function moduleText(
  exportName: string,
  file: string,
  kernels: KernelDescriptions,
  code: TargetCode[],
  language: GenerateOptions['language'],
) {
  const json = JSON.stringify;
  const [string, open, close] =
    language === 'js' ? ['', '/** @type {const} */ ({', '})'] : [': string', '{', '} as const'];
  // As a plain key, this one would set the prototype.
  const key = (name: string) => (name === '__proto__' ? `[${json(name)}]` : json(name));
  const constants = code.map(({ target, ptx }) => {
    return `const ${target}${string} = \`${reproducible(ptx).replace(/[\\`]|\$\{/g, '\\$&')}\n\`;\n`;
  });
  const described = Object.entries(kernels).map(([name, { symbol, parameters }]) =>
    [
      `    ${key(name)}: { symbol: ${json(symbol)}, parameters: [`,
      ...parameters.map((parameter) => `      ${json(parameter)},`),
      '    ] },\n',
    ].join('\n'),
  );
  const [first, ...later] = code.map(({ target }) => `target: "${target}", ptx: ${target}`);
  return `// Generated by warpline compile. Do not edit.

${constants.join('\n')}
/** Compiled kernels with their types, for \`loadModule\` of \`@warpline/cuda-core\`. */
export const ${exportName} = ${open}
  source: ${json(file)},
  module: ${json(parse(file).name)},
  ${first},${later.length > 0 ? `\n  laterTargets: [{ ${later.join(' }, { ')} }],` : ''}
  entries: ${json(entriesIn(code[0].ptx))},
  kernels: {
${described.join('')}  },
${close};
`;
}

/**
 * Compiles a `.cu` file into the text of a TypeScript module that holds its PTX and its kernels' types.
 * It is what `warpline compile FILE.cu -o FILE.ts` writes. The file may choose for itself, on lines such as
 * `// @target sm_70 sm_90`, `// @instance reduce<float, 256>` and `// @options --use_fast_math`.
 */
export async function generateModule(path: string, options?: GenerateOptions): Promise<Generation> {
  const settings = checkOptions(options);
  const { program, targets } = await readProgram(path, settings);
  const { fileName, flags } = program;
  if (!Array.isArray(targets)) throw invalid('targets', 'an array of architectures', targets);
  const { language = 'ts' } = settings;
  if (language !== 'ts' && language !== 'js') throw invalid('language', 'ts or js', language);
  const order = (arch: string) => parseArch(arch).number + parseArch(arch).suffix.length / 2;
  const archs = [...new Set(targets.map((arch) => arch.replace('compute', 'sm')))];
  archs.sort((a, b) => order(a) - order(b));
  const addsLines = settings.lineInfo !== false && !flags.some((flag) => DEBUG_FLAG.test(flag));
  if (addsLines) flags.push('-lineinfo');
  const compileFor = async (arch?: string): Promise<Compilation> => {
    const outputOf = (compiler: Nvrtc) => offlineOutput(compiler, { arch });
    const result = await compileProgram(program, outputOf, settings);
    if (!addsLines) return result;
    const { includePaths } = chooseNvrtc(outputOf);
    const ptx = withPortableLines(result.ptx, await realpath(program.cwd), includePaths);
    return { ...result, ptx };
  };
  const compiled = await Promise.all((archs.length > 0 ? archs : [undefined]).map(compileFor));
  for (const { ptx } of flags.some((flag) => RELOCATABLE_FLAG.test(flag)) ? [] : compiled) {
    const missing = UNDEFINED_FUNCTION.exec(ptx)?.[1];
    if (missing) throw failure(`${fileName} calls ${missing}, which is never defined`);
  }

  const exportName = `${settings.name ?? parse(path).name}Module`
    .replace(/[^\p{L}\p{Nd}]+(.)/gu, (_, letter: string) => letter.toUpperCase())
    .replace(/^(?=\p{Nd})/u, '_');
  const kernels = mergeKernels(
    fileName,
    compiled.map((each) => each.kernels),
  );
  const code = compiled.map((each) => ({ target: each.arch, ptx: withoutUnusedConstants(each) }));
  return {
    text: withoutProcessId(moduleText(exportName, fileName, kernels, code, language)),
    exportName,
    targets: code.map(({ target }) => target),
    kernels,
    log: [...new Set(compiled.flatMap((each) => [each.log, untypedKernels(fileName, each)]))]
      .filter(Boolean)
      .join('\n'),
  };
}
