import { Worker } from 'node:worker_threads';
import type { Case } from '../case/suite';
import { runStep } from '../doctor/examination';
import { Executor } from './executor';
import { type Job, plan, type SourcedSuite } from './plan';
import { failureReply, type Reply, type Request, type Requests } from './protocol';
import type { Settings } from './settings';
import { loadSuites, SuiteError } from './suite-source';

// Some libraries announce themselves to any parent process, which would be taken for a reply.
const send = process.send?.bind(process);
process.send = undefined;

let executor: Executor | undefined;

const executorFor = (settings: Settings) => (executor ??= new Executor(settings, settings.seed));

async function caseOf({ source, suite, caseId, id }: Job): Promise<Case> {
  const { cases } = (await loadSuites(source)).find(({ name }) => name === suite) ?? {};
  const found = cases?.find((each) => each.id === caseId);
  if (found) return found;
  throw new SuiteError('INVALID_SUITE', source, `${source} no longer has the case ${id}`);
}

const requests: Requests = {
  async plan(settings, sources) {
    const suites: SourcedSuite[] = [];
    for (const source of sources) {
      for (const suite of await loadSuites(source)) {
        if (suites.some((earlier) => earlier.suite.name === suite.name)) {
          throw new SuiteError('INVALID_SUITE', source, `Two suites are named ${suite.name}`);
        }
        suites.push({ source, suite });
      }
    }
    return plan(settings, suites);
  },
  async prepare(settings, job) {
    await caseOf(job);
    executorFor(settings).prepare(job);
  },
  execute: async (settings, job) => executorFor(settings).execute(await caseOf(job), job),
  examine: runStep,
};

/** Resolves once what a case has printed is on its way, so that it is put down to that case. */
const flushed = (stream: NodeJS.WriteStream) => new Promise((done) => stream.write('', done));

async function answer({ method, args }: Request): Promise<void> {
  let reply: Reply;
  try {
    reply = { value: await Reflect.apply(requests[method], requests, args) };
  } catch (error) {
    reply = failureReply(error);
  }
  await Promise.all([process.stdout, process.stderr].map(flushed));
  // An immediate lets a rejection that the case did not handle end the process first.
  setImmediate(() => send?.(reply));
}

process.on('message', answer);
process.on('disconnect', () => process.exit());

// A case that hangs the main thread would never see that, and would hold its GPU after the runner had gone.
const watchdog = `setInterval(() => process.ppid === ${process.ppid} || process.kill(process.pid, 'SIGKILL'), 500)`;
new Worker(watchdog, { eval: true }).unref();
