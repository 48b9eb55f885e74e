import bytes from 'bytes-iec';
import textTable from 'text-table';

const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Escapes whatever a terminal would act on rather than show. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The same, but for line breaks and tabs. */
export function printableLines(text: string): string {
  return text.replace(/[^\n\t]+/g, printable);
}

/** JSON has no bigint, infinity or NaN. Where a number would not be exact, these become strings. */
function exactly(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint') {
    return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  }
  return typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;
}

/** A value as JSON text that is safe to show. Escaping leaves the parsed value unchanged. */
export function jsonText(value: unknown): string {
  return printable(JSON.stringify(value, exactly));
}

/** Keeps a failed write from ending in a stack trace. */
export function guardOutput(): void {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    // A reader that has seen enough, such as `head`, is not a failure.
    if (error.code === 'EPIPE') return;
    printProblem(`Cannot write the output: ${error.message}`);
    process.exitCode = 1;
  });
  process.stderr.on('error', () => undefined);
}

/** Writes an error or a warning to stderr. */
export function printProblem(message: string): void {
  process.stderr.write(`warpline: ${printableLines(message)}\n`);
}

/** Wider than real names, and narrow enough that one huge name cannot pad every row. */
const MAX_CELL_LENGTH = 160;

/** Lines up rows of cells. `align` has an `l` or an `r` for each column. */
export function table(rows: readonly (readonly string[])[], align = ''): string {
  const shorten = (cell: string) =>
    cell.length > MAX_CELL_LENGTH ? `${cell.slice(0, MAX_CELL_LENGTH)}…` : cell;
  const cells = rows.map((row) => row.map((cell) => printable(shorten(cell))));
  return textTable(cells, { align: [...align] as ('l' | 'r')[] });
}

/** A size such as `1.19 MB`. */
export function size(count: number): string {
  return bytes.format(count, { unitSeparator: ' ' }) ?? String(count);
}

/** A count with its noun, such as `1 tensor` or `48 tensors`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
