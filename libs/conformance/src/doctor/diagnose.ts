import { ArgumentError } from '@warpline/cuda-core';
import { resolveBackend } from '@warpline/cuda-core/driver';
import { existsSync } from 'node:fs';
import { Child, STARTUP_SECONDS } from '../run/child';
import { explain } from '../run/explain';
import type { BackendOptions } from '../run/settings';
import { deviceFailure } from './device-checks';
import type { Diagnosis, Finding, Findings } from './diagnosis';
import { driverFailure, examineEnvironment } from './driver-checks';
import type { Examination, Step } from './examination';
import { featuresOf, type WorkingDevice } from './features';
import { cublasFailure, ncclFailure, nvrtcFailure } from './toolkit-checks';

/** Runs steps in a child process, and in a new one after a step that fails, crashes or hangs. */
class Examiner implements AsyncDisposable {
  readonly findings: Findings = { problems: [], warnings: [] };
  #child: Child | undefined;

  constructor(private readonly options: BackendOptions) {}

  /** Gives null for a step that did not end well, whose problem is `failure` with the cause added. */
  async run<S extends Step>(
    failure: Finding,
    step: S,
    ...args: Parameters<Examination[S]>
  ): Promise<Awaited<ReturnType<Examination[S]>> | null> {
    const child = (this.#child ??= new Child());
    const { problems, warnings } = this.findings;
    try {
      const result = await child.ask('examine', [this.options, step, args], STARTUP_SECONDS);
      problems.push(...result.problems);
      warnings.push(...result.warnings);
      return result.value as Awaited<ReturnType<Examination[S]>>;
    } catch (error) {
      if (error instanceof ArgumentError) throw error;
      await this[Symbol.asyncDispose]();
      const message = `${failure.message} ${explain(error)}\n${child.takeOutput()}`.trim();
      problems.push({ ...failure, message });
      return null;
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#child?.end();
    this.#child = undefined;
  }
}

const PEER_FAILURE: Finding = {
  code: 'BROKEN_PEER_ACCESS',
  message: 'Peer access could not be probed.',
  fix: 'Look at nvidia-smi topo -m and dmesg, and run warpline conformance --suite peer-copies.',
};

/**
 * Finds the driver, the devices, NVRTC, cuBLAS and NCCL, and says what is wrong and how to fix it. It runs
 * a small kernel on each device, probes each pair, and compiles a line. All that is done in a child
 * process, so a library that crashes or hangs is one more problem.
 */
export async function diagnose(options: BackendOptions = {}): Promise<Diagnosis> {
  const { simulator } = options;
  const backend = resolveBackend({ backend: options.backend, simulator });
  await using examiner = new Examiner({ backend, simulator });
  const { findings } = examiner;
  if (backend === 'cuda') examineEnvironment({ env: process.env, exists: existsSync }, findings);

  const driver = await examiner.run(driverFailure('The driver could not be loaded.'), 'loadDriver');
  const stalled = driverFailure(`${driver?.path} could not be started.`);
  const devices = (driver && (await examiner.run(stalled, 'startDriver'))) ?? [];
  const working: WorkingDevice[] = [];
  for (const device of devices) {
    const examined = await examiner.run(deviceFailure(device), 'device', device.ordinal);
    if (examined) working.push(examined);
  }
  const ordinals = working.map(({ ordinal }) => ordinal);
  const peers = (await examiner.run(PEER_FAILURE, 'peers', ordinals)) ?? [];
  const nvrtc = await examiner.run(nvrtcFailure, 'nvrtc', ordinals, driver?.version);
  const cublas = await examiner.run(cublasFailure, 'cublas');
  const nccl = await examiner.run(ncclFailure, 'nccl', backend === 'cuda' ? devices.length : 0);

  const hidden = findings.problems.some(({ code }) => code === 'DEVICES_HIDDEN');
  const problems = findings.problems.filter(({ code }) => !(hidden && code === 'NO_DEVICE'));
  const { warnings } = findings;
  const ok = problems.length === 0;
  const found = { ok, backend, driver, devices, peers, nvrtc, cublas, nccl, problems, warnings };
  return { ...found, features: featuresOf(found, working) };
}
