import type { Device } from '@warpline/cuda-core';
import { resolveBackend } from '@warpline/cuda-core/driver';
import { existsSync } from 'node:fs';
import type { BackendOptions } from '../run/settings';
import { describeDevice, examineDevice, examinePeers } from './device-checks';
import type { Diagnosis, Findings } from './diagnosis';
import { examineDriver, examineEnvironment } from './driver-checks';
import { examineCublas, examineNvrtc } from './toolkit-checks';

/**
 * Finds the driver, the devices, NVRTC and cuBLAS, and says what is wrong and how to fix it. It runs
 * a small kernel on each device, probes each pair, and compiles a line, all in this process.
 */
export async function diagnose(options: BackendOptions = {}): Promise<Diagnosis> {
  const backend = resolveBackend(options);
  const findings: Findings = { problems: [], warnings: [] };
  if (backend === 'cuda') examineEnvironment({ env: process.env, exists: existsSync }, findings);
  const { library: driver, cuda } = examineDriver(options, findings);

  const all = cuda?.devices ?? [];
  const working: Device[] = [];
  for (const device of all) if (await examineDevice(device, findings)) working.push(device);
  const ordinals = working.map(({ ordinal }) => ordinal);
  const peers = cuda ? await examinePeers(cuda, ordinals, findings) : [];
  const nvrtc = await examineNvrtc(working, driver?.version, findings);
  const cublas = examineCublas(findings);

  const ok = findings.problems.length === 0;
  return {
    ok,
    backend,
    driver,
    devices: all.map(describeDevice),
    peers,
    nvrtc,
    cublas,
    ...findings,
  };
}
