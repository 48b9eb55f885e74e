import { WarplineError } from '../base/errors';

/** As in `kernel.cu(3): error: ...`, where `error` may be `catastrophic error` or `error #20-D`. */
const LOCATED_ERROR = /^(\S.*?)\((\d+)\): (?:\w+ )?error\b[^:]*: (.*)$/im;

/** NVRTC refused the source or the options, or its process died. */
export class CompileError extends WarplineError<'COMPILE_FAILED' | 'COMPILER_CRASHED'> {
  /** The file or header of the first error, where it has one. */
  readonly file: string | undefined;
  /** The line of the first error, counted from 1. */
  readonly line: number | undefined;
  /** All that the compiler said. */
  readonly log: string;

  /** @internal */
  constructor(code: CompileError['code'], summary: string, log: string) {
    // NVRTC compiles the name expressions as a file of this name.
    const located = LOCATED_ERROR.exec(log.replace(/^__nv_name_map\(\d+\)/gm, 'nameExpressions'));
    const cause = /^.*\b(error|fatal)\b.*$/im.exec(log)?.[0].trim();
    super(
      code,
      located
        ? `${located[1]}:${located[2]}: ${located[3]}`
        : [summary, cause].filter(Boolean).join(': '),
    );
    this.file = located?.[1];
    this.line = located ? Number(located[2]) : undefined;
    this.log = log;
  }
}
