import type { AllocationInfo, Dim3 } from './launch';

/** The base of every error that this package throws. Codes are stable, messages are not. */
export class PtxError<Code extends string = string> extends Error {
  /** Names the kind of failure. */
  readonly code: Code;

  /** Makes an error of the given kind. */
  constructor(code: Code, message: string) {
    super(message);
    this.name = new.target.name;
    this.code = code;
  }
}

/** A place in the PTX text. */
export interface Position {
  /** The line, counted from 1. */
  readonly line: number;
  /** The column, counted from 1. */
  readonly column: number;
}

/** The text is not valid PTX, or passes one of the stated limits. */
export class PtxSyntaxError extends PtxError<'PTX_SYNTAX' | 'PTX_LIMIT'> {
  /** The line, counted from 1. */
  readonly line: number;
  /** The column, counted from 1. */
  readonly column: number;

  /** @internal */
  constructor(problem: string, at: Position, code: 'PTX_SYNTAX' | 'PTX_LIMIT' = 'PTX_SYNTAX') {
    super(code, `PTX line ${at.line}, column ${at.column}: ${printable(shortened(problem))}`);
    this.line = at.line;
    this.column = at.column;
  }
}

/** A kernel uses something that cannot be simulated. The module's other kernels still work. */
export class UnsupportedPtxError extends PtxError<'PTX_UNSUPPORTED'> {
  /** The kernel that was asked for. */
  readonly kernel: string;
  /** The instruction with its modifiers, such as `tex.2d.v4.f32.f32`. */
  readonly instruction: string;
  /** Its line in the PTX. */
  readonly line: number;

  /** @internal */
  constructor(kernel: string, instruction: string, line: number, detail?: string) {
    const what = `${instruction}${detail ? ` (${detail})` : ''}`;
    super(
      'PTX_UNSUPPORTED',
      `Kernel ${kernel} cannot be simulated: ${shortened(what)} on PTX line ${line}`,
    );
    this.kernel = kernel;
    this.instruction = instruction;
    this.line = line;
  }
}

/** The ways in which a running kernel can fail. More may be added. */
export type FaultKind =
  | 'out-of-bounds'
  | 'use-after-free'
  | 'misaligned'
  | 'read-only'
  | 'uninitialised'
  | 'race'
  | 'deadlock'
  | 'illegal-instruction'
  | 'stack-overflow'
  | 'trap'
  | 'assert';

/** A place in the source that the PTX was compiled from, known with `-lineinfo` or `-G`. */
export interface SourceLocation {
  /** The file as the compiler named it. */
  readonly file: string;
  /** The line, counted from 1. */
  readonly line: number;
  /** The outermost call, when this place is in an inlined function. */
  readonly inlinedAt?: SourceLocation;
}

/** @internal */
export type FaultDetails = Omit<KernelFault, keyof PtxError>;

/** A kernel did something illegal. Its message is a complete report. */
export class KernelFault extends PtxError<'KERNEL_FAULT'> {
  /** What went wrong. */
  declare readonly kind: FaultKind;
  /** The kernel's name. */
  declare readonly kernel: string;
  /** The index of the block. */
  declare readonly block: Dim3;
  /** The index of the thread in its block. */
  declare readonly thread: Dim3;
  /** The instruction's line in the PTX. */
  declare readonly line: number;
  /** The instruction's place in the source. */
  declare readonly source?: SourceLocation;
  /** The state space of a faulty access. */
  declare readonly space?: 'global' | 'shared' | 'local' | 'param';
  /** The address of a faulty access, in that space. */
  declare readonly address?: bigint;
  /** The allocation nearest to a faulty global access. */
  declare readonly allocation?: AllocationInfo;

  /** @internal */
  constructor(problem: string, details: FaultDetails) {
    const { kernel, block, thread, line, source } = details;
    const where = `kernel ${kernel}, block (${block}), thread (${thread}), PTX line ${line}`;
    super('KERNEL_FAULT', printable(`${problem}; in ${where}${describeSource(source)}`));
    Object.assign(this, details);
  }
}

/** @internal */
export function describeSource(source: SourceLocation | undefined): string {
  if (!source) return '';
  const caller = source.inlinedAt;
  return ` (${source.file}:${source.line}${caller ? `, inlined at ${caller.file}:${caller.line}` : ''})`;
}

/** Messages quote the user's text and end up on terminals. */
function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (c) => `\\x${c.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

/** A name in the PTX may be as long as the PTX. */
function shortened(text: string): string {
  return text.length > 1000 ? `${text.slice(0, 500)}…${text.slice(-500)}` : text;
}
