import { WarplineError } from '@warpline/cuda-core';
import type { ByteRange } from './range';

type ModelFileDetails = Omit<ModelFileError, keyof WarplineError | 'path'>;

/** A model's files cannot be opened, or cannot be loaded as they are. */
export class ModelFileError extends WarplineError<
  | 'FILE_NOT_FOUND'
  | 'FILE_UNREADABLE'
  | 'FILE_CHANGED'
  | 'NOT_A_MODEL'
  | 'AMBIGUOUS_MODEL'
  | 'TRUNCATED'
  | 'MALFORMED'
  | 'HEADER_TOO_LARGE'
  | 'MISSING_SHARD'
  | 'MISSING_TENSOR'
  | 'DUPLICATE_TENSOR'
  | 'UNSAFE_PATH'
  | 'UNSUPPORTED_VERSION'
  | 'UNSUPPORTED_DTYPE'
  | 'BIG_ENDIAN'
> {
  /** The file or folder at fault. */
  readonly path: string;
  /** The tensor at fault, where there is one. */
  declare readonly tensor?: string;
  /** The size that the file should have at least. */
  declare readonly expectedBytes?: number | bigint;
  /** The size that it has. */
  declare readonly actualBytes?: number;
  /** The models that a folder holds, when it holds several or they are in sub-folders. */
  declare readonly candidates?: readonly string[];
  /** The count or length that broke a limit. */
  declare readonly value?: number | bigint;
  /** That limit. */
  declare readonly limit?: number;

  /** @internal */
  constructor(
    code: ModelFileError['code'],
    path: string,
    problem: string,
    { cause, ...details }: ModelFileDetails & ErrorOptions = {},
  ) {
    super(code, escapeControls(`${path}: ${problem}`), cause === undefined ? {} : { cause });
    this.path = path;
    Object.assign(this, details);
  }
}

/** A model cannot be had from the Hugging Face hub. */
export class HubError extends WarplineError<
  'HUB_NOT_FOUND' | 'HUB_AMBIGUOUS' | 'HUB_DENIED' | 'HUB_UNREACHABLE' | 'DOWNLOAD_CORRUPT'
> {
  /** The repository, as `OWNER/REPO`. */
  readonly repository: string;
  /** The models that it has, when the name picks none or several. */
  declare readonly candidates?: readonly string[];

  /** @internal */
  constructor(
    code: HubError['code'],
    repository: string,
    problem: string,
    { candidates, ...options }: Pick<HubError, 'candidates'> & ErrorOptions = {},
  ) {
    super(code, escapeControls(`hf:${repository}: ${problem}`), options);
    this.repository = repository;
    if (candidates) this.candidates = candidates;
  }
}

/** A name, pattern, layer range or key finds nothing of the kind that was asked for. */
export class SelectionError extends WarplineError<'NO_MATCH' | 'WRONG_TYPE' | 'NOT_RESIDENT'> {
  /** What was asked for. */
  readonly query: string;

  /** @internal */
  constructor(code: SelectionError['code'], query: string, message: string) {
    super(code, message);
    this.query = query;
  }
}

/** A batch does not fit in a device's budget or memory, or in the host tier. None of it was loaded. */
export class CapacityError extends WarplineError<'OVER_BUDGET' | 'OUT_OF_MEMORY'> {
  /** The device's ordinal. For the host tier, it is that of the cache's first context. */
  readonly device: number;
  /** The bytes that the batch needs, with padding. */
  readonly needed: number;
  /** The bytes that are free, or that eviction could free. */
  readonly free: number;
  /** Describes the leases that hold the rest, each by its label and first range. On a device, up to 64. */
  readonly leases: readonly string[];

  /** @internal */
  constructor(
    code: CapacityError['code'],
    { device, needed, free, leases }: Pick<CapacityError, 'device' | 'needed' | 'free' | 'leases'>,
    explanation: string,
    { subject = `Device ${device}`, cause }: ErrorOptions & { subject?: string } = {},
  ) {
    const message = `${subject} needs ${needed} bytes and has ${free} free: ${explanation}`;
    super(code, message, cause === undefined ? {} : { cause });
    this.device = device;
    this.needed = needed;
    this.free = free;
    this.leases = leases;
  }
}

/** Weights cannot be offered to other processes, or attached to. */
export class SharingError extends WarplineError<
  'NOT_OFFERED' | 'NAME_TAKEN' | 'OTHER_USER' | 'OTHER_DEVICE'
> {
  /** @internal */
  constructor(code: SharingError['code'], name: string, problem: string, options?: ErrorOptions) {
    super(code, `Shared weights ${quote(name)}: ${problem}`, options);
  }
}

/** Device memory does not hold the model's bytes. */
export class VerificationError extends WarplineError<'CHECKSUM_MISMATCH'> {
  /** Every range that differs, as it was passed in. */
  readonly ranges: readonly ByteRange[];

  /** @internal */
  constructor(message: string, ranges: readonly ByteRange[]) {
    super('CHECKSUM_MISMATCH', message);
    this.ranges = ranges;
  }
}

const MAX_QUOTED_LENGTH = 200;
const MAX_LISTED = 30;

/** Makes text from a file safe and short enough for a message. */
export function quote(text: string): string {
  const shown = text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}…` : text;
  return escapeControls(JSON.stringify(shown));
}

/** Names for a message, of which there may be too many to show. */
export function listed(names: readonly string[]): string {
  return names.slice(0, MAX_LISTED).map(quote).join(', ') + (names.length > MAX_LISTED ? '…' : '');
}

function escapeControls(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** The refusal of a file that ends before what its header describes. */
export function truncated(
  file: { path: string; bytes: number },
  part: string,
  expectedBytes: number | bigint,
): ModelFileError {
  return new ModelFileError(
    'TRUNCATED',
    file.path,
    `truncated: its ${part} needs at least ${expectedBytes} bytes and the file has ${file.bytes}. Download it again`,
    { expectedBytes, actualBytes: file.bytes },
  );
}

/** The refusal of a header that is larger in some respect than any real model's. */
export function tooLarge(
  path: string,
  what: string,
  value: number | bigint,
  limit: number,
): ModelFileError {
  const problem = `${what} is ${value}, over the limit of ${limit}`;
  return new ModelFileError('HEADER_TOO_LARGE', path, problem, { value, limit });
}

/** The refusal of a tensor whose record makes no sense. */
export function badTensor(path: string, tensor: string, problem: string): ModelFileError {
  return new ModelFileError('MALFORMED', path, `tensor ${quote(tensor)} ${problem}`, { tensor });
}
