import { types } from 'node:util';
import { type KernelHeader, parseHeader } from '@warpline/ptx/header';
import { ArgumentError, UnsupportedError } from '../../base/errors';
import type {
  Compilation,
  GeneratedModule,
  KernelDescription,
  KernelDescriptions,
} from '../../nvrtc';
import type { ImageKind } from '../../driver/seam';
import { runsOn } from '../../nvrtc/target';
import type { Device } from '../device';
import { invalid } from '../../base/checks';

/**
 * Device code: PTX as text or bytes, the bytes of a cubin or fatbin, what `compile` gave, or what a module
 * written by `warpline compile` exports.
 */
export type ModuleImage<Kernels extends KernelDescriptions = KernelDescriptions> =
  string | Uint8Array | Compilation | GeneratedModule<Kernels>;

/** @internal Code, and what the compiler told of it. */
export type KnownImage = Pick<Compilation, 'image'> & Partial<Compilation>;

const ELF_MAGIC = 0x464c457f;
const FATBIN_MAGIC = 0xba55ed50;
const ELF_HEADER_BYTES = 64;
const ELF_SECTION_BYTES = 64;
const SHT_NOBITS = 8;
/** From here on, section types are NVIDIA's own, and some take no room in the file. */
const SHT_LOPROC = 0x70000000;

const MAX_LISTED_KERNELS = 8;

/** How many bytes a binary's headers say that it has. The driver trusts them, as it gets no length. */
function claimedBytes(code: Buffer, magic: number): number {
  const u64 = (offset: number) => Number(code.readBigUInt64LE(offset));
  if (magic === FATBIN_MAGIC) return code.length < 16 ? 16 : code.readUInt16LE(6) + u64(8);
  if (code.length < ELF_HEADER_BYTES) return ELF_HEADER_BYTES;
  const programsEnd = u64(32) + code.readUInt16LE(54) * code.readUInt16LE(56);
  const sectionsEnd = u64(40) + ELF_SECTION_BYTES * code.readUInt16LE(60);
  let end = Math.max(programsEnd, sectionsEnd);
  if (end > code.length) return end;
  for (let section = u64(40); section < sectionsEnd; section += ELF_SECTION_BYTES) {
    const type = code.readUInt32LE(section + 4);
    if (type === SHT_NOBITS || type >= SHT_LOPROC) continue;
    end = Math.max(end, u64(section + 24) + u64(section + 32));
  }
  return end;
}

/** Part of a file's name, as the octal escapes of its bytes. */
function escaped(text: string): string {
  const bytes = Buffer.from(text.replace(/^\\/, ''));
  return Array.from(bytes, (byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
}

/** The code of a generated module's newest target that all the devices run. */
function targetFor(module: GeneratedModule, devices: readonly Device[]): string {
  const targets = [module, ...(module.laterTargets ?? [])];
  const best = targets.findLast(({ target }) =>
    devices.every((device) => runsOn(target, device.computeCapability)),
  );
  if (best) return best.ptx;
  const archs = devices.map(({ computeCapability: { major, minor } }) => `sm_${major}${minor}`);
  const built = targets.map(({ target }) => target).join(', ');
  const message = `${module.source} was compiled for ${built}, which cannot run on ${[...new Set(archs)].join(' and ')}`;
  throw new UnsupportedError(module.target, message);
}

/** @internal */
export function imageFor(image: ModuleImage, devices: readonly Device[]): KnownImage {
  if (typeof image === 'string' || types.isUint8Array(image)) return { image };
  if (typeof image === 'object' && image !== null) {
    if ('image' in image) return image;
    if ('target' in image) return { image: targetFor(image, devices), kernels: image.kernels };
  }
  throw invalid('An image', 'PTX text, or the bytes of PTX, a cubin or a fatbin', image);
}

/** @internal An image as the driver takes it, and what is known of its kernels. */
export class PreparedImage {
  readonly code: Buffer;
  readonly kind: ImageKind = 'ptx';
  readonly #names: ReadonlyMap<string, string> | undefined;
  readonly #kernels: KernelDescriptions;
  #ptx: string | undefined;
  #headers: Map<string, KernelHeader> | undefined;

  constructor({ image, ptx, names, kernels = {} }: KnownImage) {
    const bytes = Buffer.from(image);
    const magic = bytes.length >= 4 ? bytes.readUInt32LE(0) : 0;
    this.#names = names;
    this.#kernels = kernels;
    if (magic === ELF_MAGIC || magic === FATBIN_MAGIC) {
      const needed = claimedBytes(bytes, magic);
      if (needed > bytes.length) {
        const message = `The image is truncated: it has ${bytes.length} bytes, but needs ${needed}`;
        throw new ArgumentError('INVALID_ARGUMENT', message, bytes.length, needed);
      }
      this.code = bytes;
      this.kind = magic === ELF_MAGIC ? 'cubin' : 'fatbin';
      this.#ptx = ptx;
    } else {
      // The driver refuses a quote in a file's name, and anything but ASCII, which compilers put there.
      const text = new TextDecoder().decode(bytes.subarray(0, bytes.findLastIndex(Boolean) + 1));
      const mend = (line: string) => line.replace(/\\[\\"]|[^\0-\x7f]+/g, escaped);
      this.#ptx = text.includes('.file') ? text.replace(/^[ \t]*\.file\b.*/gm, mend) : text;
      this.code = Buffer.from(`${this.#ptx}\0`);
    }
  }

  /** The symbol for a name, which may be a C++ name expression given to the compiler. */
  symbol(name: string): string {
    if (Object.hasOwn(this.#kernels, name)) return this.#kernels[name].symbol;
    return this.#names?.get(name) ?? name;
  }

  /** A kernel's C++ types, where the compiler told them. */
  description(name: string): KernelDescription | undefined {
    if (Object.hasOwn(this.#kernels, name)) return this.#kernels[name];
    return Object.values(this.#kernels).find(({ symbol }) => symbol === name);
  }

  /** What an error should add about a kernel that the PTX does not have. */
  explainMissing(symbol: string): string {
    if (this.description(symbol)) return '';
    const { headers } = this;
    if (headers.size === 0 || headers.has(symbol)) return '';
    const symbols = [...headers.keys()];
    const names = new Map([...(this.#names ?? [])].map(([name, lowered]) => [lowered, name]));
    for (const [name, kernel] of Object.entries(this.#kernels)) {
      if (name !== kernel.symbol) names.set(kernel.symbol, name);
    }
    const part = `${symbol.length}${symbol}`;
    const mangled = symbols.find((each) => each.startsWith('_Z') && each.includes(part));
    if (mangled && !names.has(mangled)) {
      return ` (C++ renamed it ${mangled}: use that name, or declare it extern "C")`;
    }
    // Those that were asked for by a name expression go first, under that name.
    const ranked = symbols.sort((a, b) => Number(names.has(b)) - Number(names.has(a)));
    const listed = ranked.slice(0, MAX_LISTED_KERNELS).map((each) => names.get(each) ?? each);
    return ` (the module has ${listed.join(', ')}${headers.size > listed.length ? ', …' : ''})`;
  }

  /** Each kernel's parameters, where there is PTX to tell. */
  get headers(): ReadonlyMap<string, KernelHeader> {
    if (this.#headers) return this.#headers;
    this.#headers = new Map();
    try {
      for (const entry of parseHeader(this.#ptx ?? '').entries)
        this.#headers.set(entry.name, entry);
    } catch {
      // The driver took this image, so its account of the parameters' sizes will do.
    }
    this.#ptx = undefined;
    return this.#headers;
  }
}
