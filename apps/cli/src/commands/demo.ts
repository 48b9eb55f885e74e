import { randomBytes } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Cuda, UnavailableError } from '@warpline/cuda-core';
import { ModelCache, openModel } from '@warpline/model-cache';
import { type BackendOptions, addBackendFlags, backendTitle, openBackend } from '../backend';
import type { CommandDefinition } from '../command';
import { watchForInterruption } from '../interruption';
import { counted, size } from '../terminal';
import { mandelbrot } from './demo-picture';

const LAYERS = 8;
const WIDTH = 128;
const LOADED_LAYERS = { first: 2, last: 5 };

/** A safetensors file of random half-precision matrices, named as a transformer's are. */
function smallModel(): Uint8Array[] {
  const names = Array.from({ length: LAYERS }, (_, layer) =>
    ['self_attn', 'mlp'].map((part) => `model.layers.${layer}.${part}.weight`),
  ).flat();
  const bytes = 2 * WIDTH * WIDTH;
  const entries = names.map((name, index) => [
    name,
    { dtype: 'F16', shape: [WIDTH, WIDTH], data_offsets: [index * bytes, (index + 1) * bytes] },
  ]);
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(header.length));
  return [length, header, randomBytes(names.length * bytes)];
}

async function temporaryFolder(): Promise<AsyncDisposable & { path: string }> {
  const path = await mkdtemp(join(tmpdir(), 'warpline-demo-'));
  return { path, [Symbol.asyncDispose]: () => rm(path, { recursive: true }) };
}

function bestBackend(options: BackendOptions): { cuda: Cuda; fellBack?: boolean } {
  if (options.backend) return { cuda: openBackend(options) };
  try {
    return { cuda: openBackend({ backend: 'cuda' }) };
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    return { cuda: openBackend({ ...options, backend: 'sim' }), fellBack: true };
  }
}

/** `warpline demo` */
export const demoCommand: CommandDefinition<BackendOptions> = {
  name: 'demo',
  summary: 'Draw a picture with arrays, and load and verify a small model',
  configure(command) {
    addBackendFlags(command, 'the GPU if there is one');
  },
  async run(options) {
    using interruption = watchForInterruption();
    const { signal } = interruption;
    const { cuda, fellBack } = bestBackend(options);

    await using folder = await temporaryFolder();
    const path = join(folder.path, 'demo.safetensors');
    await writeFile(path, smallModel());

    await using context = cuda.device(0).primaryContext();
    const np = (await import('@warpline/array')).arrays(context);
    const picture = await mandelbrot(np);

    await using model = await openModel(path);
    await using cache = new ModelCache(model, context);
    const tensors = model.select({ layers: LOADED_LAYERS });
    const { bytes, bytesRead } = await cache.load(tensors, context, { signal });
    await cache.verify(tensors, context, { signal });

    const device = context.device.name;
    const lines = [
      `${fellBack ? 'No usable GPU was found. ' : ''}Using ${backendTitle(cuda)}: ${device}.`,
      ...picture,
      `Drew that with arrays, in ${np.stats.launches} launches of kernels written just now. A plain loop agrees.`,
      `Wrote a model of ${LAYERS} layers: ${counted(model.tensors.length, 'tensor')}, ${size(model.bytes)}.`,
      `Loaded layers ${LOADED_LAYERS.first}-${LOADED_LAYERS.last} onto device 0: ` +
        `${counted(tensors.length, 'tensor')}, ${size(bytes)}. Read ${size(bytesRead)}.`,
      'Verified: a checksum kernel on the device agrees with the file.',
      'To talk to a real model on a GPU: npx warpline chat hf:Qwen/Qwen3-8B-GGUF:Q4_K_M',
    ];
    return {
      report: { backend: cuda.backend, device, bytes, bytesRead, verified: true },
      text: () => lines.join('\n'),
    };
  },
};
