/**
 * Runs conformance suites as jest tests.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { CheckError } from './case/checks';
import { defineSuite, type Suite } from './case/suite';
import { nameDevices, type Verdict } from './report/report';
import { SCRIPTS, STARTUP_SECONDS } from './run/child';
import { Executor } from './run/executor';
import { type Job, type Plan, plan } from './run/plan';
import { type Reply, valueOf } from './run/protocol';
import { type CaseOptions, type Settings, settingsOf } from './run/settings';
import { resolveSource } from './run/suite-source';
import { Supervisor } from './run/supervisor';
import { builtInSuites } from './suites';

type Register = (title: string, body: () => Promise<void>, milliseconds?: number) => void;

// Declared here, so that the package does not depend on jest.
declare const describe: (title: string, body: () => void) => void;
declare const test: Register & { skip: Register };
declare const afterAll: (body: () => unknown) => void;

interface Session extends Plan {
  /** The time that jest should allow a test. */
  readonly seconds: number;
  run(job: Job): Promise<Verdict>;
  close(): unknown;
}

function inChildProcesses(source: string, settings: Settings): Session {
  const args = [join(SCRIPTS, 'plan-main.js'), JSON.stringify(settings), resolveSource(source)];
  const options = { encoding: 'utf8', env: process.env, maxBuffer: Infinity } as const;
  const reply = JSON.parse(execFileSync(process.execPath, args, options)) as Reply;
  const supervisor = new Supervisor(settings);
  return {
    ...(valueOf(reply) as Plan),
    seconds: settings.timeout + 2 * STARTUP_SECONDS,
    run: (job) => supervisor.run(job),
    close: () => supervisor.close(),
  };
}

function inThisProcess({ name, cases }: Suite, settings: Settings): Session {
  const planned = plan(settings, [{ source: name, suite: defineSuite(name, cases) }]);
  const reason = 'needs a process of its own, so give describeSuite the path of its file';
  const isolated: Verdict = { status: 'skipped', reason, seconds: 0 };
  const byId = Object.fromEntries(cases.map((each) => [each.id, each]));
  let executor: Executor | undefined;
  return {
    ...planned,
    jobs: planned.jobs.map((job) => (job.environment ? { ...job, verdict: isolated } : job)),
    seconds: settings.timeout,
    async run(job) {
      // Taken while in use, so that the case after one that hangs or spoils it gets a new one.
      const current = executor ?? new Executor(settings, settings.seed);
      executor = undefined;
      current.prepare(job);
      const { verdict, spoilt } = await current.execute(byId[job.caseId], job);
      if (spoilt) current[Symbol.dispose]();
      else executor ??= current;
      return verdict;
    },
    close: () => executor?.[Symbol.dispose](),
  };
}

/**
 * Declares a jest test for each case of a suite on each device. A case that lacks something is a
 * skipped test, with the reason in its title.
 *
 * @param suite - A built-in suite, its name, or a file that exports suites: these run in child
 * processes. A suite of your own that is given as an object runs in jest's process instead, where it
 * can be TypeScript, but where a fault on hardware fails the tests after it too.
 * @example
 * ```ts
 * describeSuite('atomics', { simulator: { devices: 2 } });
 * ```
 */
export function describeSuite(suite: string | Suite, options: CaseOptions = {}): void {
  const settings = settingsOf(options);
  const name = typeof suite === 'string' ? suite : suite?.name;
  const session =
    typeof suite === 'string' || builtInSuites.includes(suite)
      ? inChildProcesses(name, settings)
      : inThisProcess(suite, settings);

  async function runTest(job: Job): Promise<void> {
    const { status, reason, output } = job.verdict ?? (await session.run(job));
    if (status === 'passed') return;
    const where = nameDevices(session.machine, job.devices).map((device) => `on ${device}`);
    throw new CheckError([reason, ...where, `with seed ${settings.seed}`, output ?? ''].join('\n'));
  }

  describe(`${name} (backend ${settings.backend})`, () => {
    afterAll(() => session.close());
    for (const job of session.jobs) {
      const title = `${job.id}: ${job.name}`;
      const body = () => runTest(job);
      if (job.verdict?.status === 'skipped') test.skip(`${title} (${job.verdict.reason})`, body);
      else test(title, body, session.seconds * 1000);
    }
  });
}
