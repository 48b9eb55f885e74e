import { type Context, type Cuda, openContext, openCuda } from '@warpline/cuda-core';
import { type Command, Option } from 'commander';
import { UsageError } from './failure';
import { integer } from './flag-values';

/** The flags of every command that uses a device. */
export interface BackendOptions {
  readonly backend?: 'cuda' | 'sim';
  readonly simDevices?: number;
}

/** Adds `--backend` and `--sim-devices`. */
export function addBackendFlags(command: Command, byDefault = 'cuda'): Command {
  const backend = `the real driver or the simulator (default: ${byDefault})`;
  return command
    .addOption(new Option('--backend <name>', backend).choices(['cuda', 'sim']))
    .option('--sim-devices <n>', 'how many devices to simulate (default: 1)', integer(1, 8));
}

/** What the flags mean, as options for the libraries. `WARPLINE_BACKEND` has no say. */
export function backendSettings({ backend = 'cuda', simDevices }: BackendOptions) {
  if (backend === 'sim') return { backend, simulator: { devices: simDevices ?? 1 } };
  if (simDevices !== undefined) throw new UsageError('--sim-devices needs --backend sim.');
  return { backend };
}

/** Opens the backend that the flags name. */
export function openBackend(options: BackendOptions): Cuda {
  return openCuda(backendSettings(options));
}

/** The primary context of each device that `--devices` names. The driver starts on another thread. */
export async function openContexts(
  options: BackendOptions & { readonly devices?: readonly number[] | 'all' },
): Promise<Context[] & AsyncDisposable & { cuda: Cuda }> {
  const { devices = [0] } = options;
  const first = await openContext({
    ...backendSettings(options),
    device: devices === 'all' ? 0 : devices[0],
  });
  const cuda = openCuda({ driver: first.device.driver });
  const chosen = devices === 'all' ? cuda.devices : devices.map((ordinal) => cuda.device(ordinal));
  const contexts = [first, ...chosen.slice(1).map((device) => device.primaryContext())];
  return Object.assign(contexts, {
    cuda,
    async [Symbol.asyncDispose]() {
      await Promise.all(contexts.map((context) => context[Symbol.asyncDispose]()));
    },
  });
}

/** Names a backend in a report, so that the simulator is never taken for hardware. */
export function backendTitle({ backend }: Cuda): string {
  return backend === 'sim' ? 'the simulator (backend sim)' : 'the GPU (backend cuda)';
}
