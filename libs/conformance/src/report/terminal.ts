import type { Reporter } from '../run/run';
import { type CaseResult, type Machine, nameDevices, type Report, type Status } from './report';

const MARKS: Record<Status, string> = { passed: 'pass', failed: 'FAIL', skipped: 'skip' };
const INDENT = '      ';
const SHOWN_OUTPUT_LINES = 20;

/** Joins lines, escaping whatever a terminal would act on rather than show. */
function printable(lines: readonly string[]): string {
  const escape = (c: string) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return lines.map((line) => line.replace(/[\p{Cc}\p{Bidi_Control}]/gu, escape)).join('\n');
}

const indented = (text: string) => text.split('\n').map((line) => INDENT + line);

const duration = (seconds: number) =>
  seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;

function backendLine({ backend, driver, driverVersion, seed }: Machine): string {
  const where = backend === 'sim' ? 'sim (not hardware)' : backend;
  return `Backend ${where}, ${driver ? `${driver}, CUDA ${driverVersion}` : 'no driver'}, seed ${seed}`;
}

function caseLines(machine: Machine, result: CaseResult): string[] {
  const { id, name, status, reason, seconds, bandwidth, output } = result;
  const rate = bandwidth === undefined ? '' : `, ${(bandwidth / 1e9).toFixed(2)} GB/s`;
  const lines = [`${MARKS[status]}  ${id}  ${name} (${duration(seconds)}${rate})`];
  if (reason) lines.push(...indented(reason));
  if (status !== 'failed') return lines;
  lines.push(...nameDevices(machine, result.devices).map((device) => `${INDENT}on ${device}`));
  return output ? [...lines, ...indented(output.trimEnd()).slice(-SHOWN_OUTPUT_LINES)] : lines;
}

/** A reporter that names the machine, then writes a line for each case as it ends. */
export function terminalReporter(output: {
  /** Takes the text, as `process.stdout` does. */
  write(text: string): unknown;
}): Reporter {
  let machine: Machine;
  const write = (lines: string[]) => machine.unavailable || output.write(`${printable(lines)}\n`);
  return {
    onStart(started, cases) {
      machine = started;
      const ordinals = machine.devices.map(({ ordinal }) => ordinal);
      write([backendLine(machine), ...nameDevices(machine, ordinals), `Cases: ${cases}`, '']);
    },
    onCase: (result) => write(caseLines(machine, result)),
  };
}

/** The end of a run for a terminal: each suite, each failure again, and the totals. */
export function summaryText(report: Report): string {
  const width = Math.max(0, ...report.suites.map(({ name }) => name.length));
  const totals = ({ passed, failed, skipped, seconds }: Report | Report['suites'][number]) =>
    `${passed} passed, ${failed} failed, ${skipped} skipped in ${duration(seconds)}`;
  const suspects = nameDevices(report, report.suspect === undefined ? [] : [report.suspect]);
  return printable([
    ...report.suites.map((s) => `${MARKS[s.status]}  ${s.name.padEnd(width)}  ${totals(s)}`),
    '',
    ...report.cases.filter((c) => c.status === 'failed').flatMap((c) => caseLines(report, c)),
    ...suspects.map((device) => `Every failure on a device involves ${device}`),
    ...(report.unavailable?.message.split('\n') ?? []),
    backendLine(report),
    totals(report),
  ]);
}
