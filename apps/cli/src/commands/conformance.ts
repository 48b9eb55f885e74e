import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import type * as Conformance from '@warpline/conformance';
import { InvalidArgumentError } from 'commander';
import { type BackendOptions, addBackendFlags, backendSettings } from '../backend';
import type { CommandDefinition, Outcome } from '../command';
import { UsageError } from '../failure';
import { deviceList, integer } from '../flag-values';
import { watchForInterruption } from '../interruption';
import { assertWritable, writeOutputs } from '../output-file';
import { counted, table } from '../terminal';

interface ConformanceOptions extends BackendOptions {
  readonly suite?: string[];
  readonly devices?: number[] | 'all';
  readonly expectDevices?: number;
  readonly seed?: number;
  readonly timeout?: number;
  readonly junit?: string;
  readonly skips: boolean;
  readonly list?: boolean;
  readonly json?: boolean;
  readonly verbose?: boolean;
}

const MAX_SECONDS = 86_400;

function seconds(text: string): number {
  const value = /^\d*\.?\d+$/.test(text) ? Number(text) : NaN;
  if (value > 0 && value <= MAX_SECONDS) return value;
  throw new InvalidArgumentError(`Expected a number of seconds above 0, up to ${MAX_SECONDS}.`);
}

/** Names may be given with commas. A file's path is taken whole. */
function suiteList(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...(/[./]/.test(text) ? [text] : text.split(','))];
}

function list(builtInSuites: readonly Conformance.Suite[]): Outcome {
  const suites = builtInSuites.map(({ name, cases }) => ({
    name,
    cases: cases.map((each) => ({ id: `${name}/${each.id}`, name: each.name })),
  }));
  const rows = suites.map(({ name, cases }) => [name, counted(cases.length, 'case')]);
  return { report: { suites }, text: () => table(rows, 'lr') };
}

/** Stands for a run with no report, so that CI publishes neither an empty file nor an earlier pass. */
function abandonedRun(backend: 'cuda' | 'sim', seed = 1, { message }: Error): Conformance.Report {
  const nothing = {
    devices: [],
    suites: [],
    cases: [],
    passed: 0,
    failed: 0,
    skipped: 0,
    seconds: 0,
  };
  return {
    ...nothing,
    backend,
    seed,
    startedAt: new Date().toISOString(),
    ok: false,
    problem: message,
  };
}

/** `warpline conformance` */
export const conformanceCommand: CommandDefinition<ConformanceOptions> = {
  name: 'conformance',
  summary: "Prove that this machine's CUDA stack works",
  configure(command) {
    addBackendFlags(command)
      .option('--suite <name>', 'a built-in suite, or a file of yours (repeatable)', suiteList)
      .option('--devices <list>', 'the devices to test, such as 0,1 (default: all)', deviceList)
      .option('--expect-devices <n>', 'fail unless there are exactly this many', integer(1))
      .option('--seed <n>', 'the seed of every random input (default: 1)', integer())
      .option('--timeout <seconds>', 'the time that one case may take (default: 30)', seconds)
      .option('--junit <file>', 'also write JUnit XML')
      .option('--no-skips', 'fail if any case is skipped')
      .option('--list', 'list the built-in suites, and run nothing');
  },
  async run(options) {
    // Imported here, so that other commands do not pay for loading every kernel.
    const conformance = await import('@warpline/conformance');
    if (options.list) return list(conformance.builtInSuites);
    const { suite, devices, expectDevices, seed, timeout, junit, json } = options;
    const backend = backendSettings(options);
    if (junit !== undefined) {
      // Tried now, so that a bad path does not lose a whole run.
      await mkdir(dirname(junit), { recursive: true });
      await assertWritable(junit);
    }
    const writeJunit = async (report: Conformance.Report) => {
      if (junit === undefined) return;
      await writeOutputs([{ path: junit, content: conformance.junitXml(report) }]);
    };

    using interruption = watchForInterruption();
    const live = !json
      ? process.stdout
      : (options.verbose || process.stderr.isTTY) && process.stderr;
    const report = await conformance
      .runConformance({
        ...{ ...backend, suites: suite, expectDevices, seed, timeout },
        devices: devices === 'all' ? undefined : devices,
        noSkips: !options.skips,
        reporter: live ? conformance.terminalReporter(live) : undefined,
        signal: interruption.signal,
      })
      .catch(async (error: Error) => {
        await writeJunit(abandonedRun(backend.backend, seed, error));
        const unknown = error instanceof conformance.SuiteError && error.code === 'UNKNOWN_SUITE';
        throw unknown ? new UsageError(error.message) : error;
      });
    await writeJunit(report);

    const { unavailable, problem, skipped } = report;
    if (unavailable) {
      const text = () => `No case ran: ${skipped} skipped.`;
      return { report, text, problem: unavailable.message, status: 3 };
    }
    const text = () => `\n${conformance.summaryText(report)}`;
    return { report, text, problem: problem ?? undefined };
  },
};
