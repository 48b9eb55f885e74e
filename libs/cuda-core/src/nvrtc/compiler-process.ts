import { type ChildProcess, spawn } from 'node:child_process';
import { CompileError } from './compile-error';
import { compilerMain, type Job, type Reply } from './compiler-main';

const KEPT_STDERR_CHARACTERS = 4096;

/**
 * A process that runs NVRTC. On a thread, a source that overflows the compiler's stack would take
 * the program down with it, and a compilation could not be stopped.
 */
export class CompilerProcess {
  readonly #child: ChildProcess;
  #stderr = '';
  #ended = false;
  #pending: { job: Job; resolve(reply: Reply): void; reject(error: Error): void } | undefined;

  /** @param library - The NVRTC of all its jobs. */
  constructor(readonly library: string) {
    const script = `(${compilerMain})(require(process.argv[1]))`;
    this.#child = spawn(process.execPath, ['--eval', script, require.resolve('koffi')], {
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      // The program's own loaders and debugger have no business there.
      env: { ...process.env, NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' },
    });
    this.#child.stderr?.on('data', (chunk) => {
      this.#stderr = `${this.#stderr}${chunk}`.slice(-KEPT_STDERR_CHARACTERS);
    });
    this.#child.on('message', (reply: Reply) => this.#takePending()?.resolve(reply));
    this.#child.on('error', (error) => this.#onEnd(error.message));
    this.#child.on('close', (status, signal) => this.#onEnd(signal ?? `exit status ${status}`));
  }

  /** Whether it can take another job. */
  get alive(): boolean {
    return !this.#ended;
  }

  /** Compiles one job. The process keeps the program running only until it answers. */
  run(job: Job): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.#pending = { job, resolve, reject };
      this.#keepProgramRunning(true);
      // A failed send means that the process has ended, which its own events report better.
      this.#child.send?.(job, () => undefined);
    });
  }

  /** Ends the process. A job in progress is rejected once it has gone. */
  stop(): void {
    this.#ended = true;
    this.#child.kill('SIGKILL');
  }

  #keepProgramRunning(keep: boolean): void {
    const { channel, stderr } = this.#child;
    for (const handle of [this.#child, channel, stderr] as Partial<ChildProcess>[]) {
      handle?.[keep ? 'ref' : 'unref']?.();
    }
  }

  #takePending() {
    const pending = this.#pending;
    this.#pending = undefined;
    this.#keepProgramRunning(false);
    return pending;
  }

  #onEnd(cause: string): void {
    this.#ended = true;
    const pending = this.#takePending();
    const summary = `The compiler's process ended (${cause}) on ${pending?.job.fileName}`;
    pending?.reject(new CompileError('COMPILER_CRASHED', summary, this.#stderr));
  }
}
