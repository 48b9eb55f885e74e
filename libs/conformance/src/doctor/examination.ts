import { type Cuda, openCuda } from '@warpline/cuda-core';
import { resolveDriver } from '@warpline/cuda-core/driver';
import type { BackendOptions } from '../run/settings';
import { describeDevice, examineDevice, examinePeers } from './device-checks';
import type { Findings } from './diagnosis';
import { describeDriver, examineAge, unlessUnavailable } from './driver-checks';
import { examineCublas, examineNccl, examineNvrtc } from './toolkit-checks';

/** The steps of an examination, which run in a child process since any may crash or hang. */
export class Examination {
  readonly findings: Findings = { problems: [], warnings: [] };
  #opened: Cuda | undefined;

  constructor(private readonly options: BackendOptions) {}

  get #cuda(): Cuda {
    return (this.#opened ??= openCuda(this.options));
  }

  loadDriver() {
    return unlessUnavailable(() => describeDriver(resolveDriver(this.options)), this.findings);
  }

  startDriver() {
    return unlessUnavailable(() => {
      const cuda = this.#cuda;
      examineAge(cuda, this.findings);
      return cuda.devices.map(describeDevice);
    }, this.findings);
  }

  device(ordinal: number) {
    return examineDevice(this.#cuda, ordinal, this.findings);
  }

  peers(ordinals: number[]) {
    return ordinals.length < 2 ? [] : examinePeers(this.#cuda, ordinals, this.findings);
  }

  nvrtc(ordinals: number[], driverVersion: string | undefined) {
    const devices = ordinals.map((ordinal) => this.#cuda.device(ordinal));
    return examineNvrtc(devices, driverVersion, this.findings);
  }

  cublas() {
    return examineCublas(this.findings);
  }

  nccl(devices: number) {
    return examineNccl(devices, this.findings);
  }
}

export type Step = Exclude<keyof Examination, 'findings'>;

/** What a step gave, and what it found on the way. */
export interface StepResult extends Findings {
  readonly value: unknown;
}

export async function runStep(
  options: BackendOptions,
  step: Step,
  args: unknown[],
): Promise<StepResult> {
  const examination = new Examination(options);
  const value: unknown = await Reflect.apply(examination[step], examination, args);
  return { value, ...examination.findings };
}
