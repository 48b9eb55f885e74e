import { createHash } from 'node:crypto';
import type { Context } from '@warpline/cuda-core';
import * as models from '@warpline/model-cache';
import { Option } from 'commander';
import { type BackendOptions, addBackendFlags, openContexts } from '../backend';
import type { CommandDefinition } from '../command';
import { byteSize, deviceList, layerRange, repeated } from '../flag-values';
import { watchForInterruption } from '../interruption';
import { openWithProgress } from '../open-model';
import { progressBar } from '../progress';
import { readBack } from '../read-back';
import { printProblem } from '../terminal';
import {
  type LoadedTensor,
  type Plan,
  type Share,
  describeLoad,
  describePlan,
} from './load-report';

interface LoadOptions extends BackendOptions {
  readonly tensors?: string[];
  readonly layers?: models.TensorFilter['layers'];
  readonly devices?: number[] | 'all';
  readonly budget?: number;
  readonly placement: 'balance' | 'fill';
  readonly dryRun?: boolean;
  readonly verify?: boolean;
  readonly sha256?: boolean;
}

/** Left unplanned on each device, for the checksum kernel and the driver's rounding. */
const RESERVED_BYTES = 64 * 2 ** 20;

function select(model: models.Model, { tensors: names, layers }: LoadOptions): models.Tensor[] {
  const selected = model.select({ names, layers });
  // A tensor of an unknown type is refused when asked for, but does not keep the rest from loading.
  if (names || layers) return selected;
  for (const { name, dtype } of selected.filter(({ loadable }) => !loadable)) {
    printProblem(`Skipping ${JSON.stringify(name)}, whose type is unknown: ${dtype}`);
  }
  return selected.filter(({ loadable }) => loadable);
}

function place(tensors: models.Tensor[], contexts: Context[], options: LoadOptions): Plan {
  const capacities = contexts.map((context) => {
    const free = Math.max(context.memoryInfo().free - RESERVED_BYTES, 0);
    return Math.min(options.budget ?? free, free);
  });
  const plan = models.planPlacement(tensors, capacities, { strategy: options.placement });
  const shares = plan.devices.map((share, index) => ({ ...share, context: contexts[index] }));
  return { shares, unplaced: plan.unplaced, unplacedBytes: plan.unplacedBytes };
}

const sum = (numbers: readonly number[]) => numbers.reduce((total, next) => total + next, 0);
const bytesIn = (shares: readonly Share[]) =>
  sum(shares.flatMap(({ tensors }) => tensors.map(({ bytes }) => bytes)));

/** Does something to every device's share at once, under one progress bar. */
async function onEachShare<T>(
  title: string,
  shares: Share[],
  work: (share: Share, onProgress: models.LoadOptions['onProgress']) => Promise<T>,
): Promise<T[]> {
  using bar = progressBar(title, bytesIn(shares));
  const done = shares.map(() => 0);
  return await Promise.all(
    shares.map((share, index) =>
      work(share, ({ bytesDone }) => {
        done[index] = bytesDone;
        bar.update(sum(done));
      }),
    ),
  );
}

async function listTensors(
  cache: models.ModelCache,
  shares: Share[],
  hashing: boolean,
  signal: AbortSignal,
): Promise<LoadedTensor[]> {
  using bar = hashing ? progressBar('Hashing', bytesIn(shares)) : undefined;
  let hashed = 0;
  const listed: LoadedTensor[] = [];
  for (const { tensors, context } of shares) {
    for (const tensor of tensors) {
      const memory = cache.get(tensor, { on: context });
      const hash = hashing ? createHash('sha256') : undefined;
      if (hash) {
        for await (const chunk of readBack(memory, signal)) {
          hash.update(chunk);
          bar?.update((hashed += chunk.length));
        }
      }
      listed.push({
        name: tensor.name,
        device: context.device.ordinal,
        bytes: tensor.bytes,
        address: `0x${memory.address.toString(16)}`,
        sha256: hash?.digest('hex'),
      });
    }
  }
  return listed;
}

/** `warpline load` */
export const loadCommand: CommandDefinition<LoadOptions> = {
  name: 'load',
  summary: 'Load a model, or part of it, onto devices',
  configure(command) {
    const placement = new Option('--placement <how>', 'even out the devices, or fill each in turn');
    command
      .argument(
        '<model>',
        'a GGUF or safetensors file, a shard, an index, a folder or hf:OWNER/REPO',
      )
      .option('--tensors <glob>', 'only the tensors that match; may be repeated', repeated(String))
      .option('--layers <a-b>', 'only these layers', layerRange)
      .option('--devices <list>', 'such as 0,1 or all (default: 0)', deviceList)
      .option('--budget <size>', 'the most memory to use on each device, such as 20GB', byteSize)
      .addOption(placement.choices(['balance', 'fill']).default('balance'))
      .addOption(new Option('--dry-run', 'show the placement only').conflicts(['verify', 'sha256']))
      .option('--verify', 'compare a checksum made on the device with the file')
      .option('--sha256', 'hash each tensor as read back from the device');
    addBackendFlags(command);
  },

  async run(options) {
    using interruption = watchForInterruption();
    const { signal } = interruption;
    const began = performance.now();
    await using model = await openWithProgress(options.operand, signal);
    const tensors = select(model, options);

    // The model is opened first, so that a bad one is refused without waiting for the driver.
    const driverBegan = performance.now();
    await using contexts = await openContexts(options);
    const { cuda } = contexts;
    const driverTime = performance.now() - driverBegan;

    const plan = place(tensors, contexts, options);
    const { shares } = plan;
    const budget = shares.map(({ capacity }) => capacity);
    await using cache = new models.ModelCache(model, contexts, { budget });
    // Loading nothing still refuses a model that cannot be loaded, for which a plan would mislead.
    await cache.load([]);
    if (options.dryRun || plan.unplaced.length > 0) return describePlan(cuda, plan);

    const loads = await onEachShare('Loading', shares, ({ tensors, context }, onProgress) =>
      cache.load(tensors, context, { signal, onProgress }),
    );
    const bytesRead = sum(loads.map((load) => load.bytesRead));
    const seconds = (performance.now() - began - driverTime) / 1000;

    const verified = options.verify === true;
    if (verified) {
      await onEachShare('Verifying', shares, ({ tensors, context }, onProgress) =>
        cache.verify(tensors, context, { signal, onProgress }),
      );
    }
    const loaded = await listTensors(cache, shares, options.sha256 === true, signal);
    return describeLoad(cuda, plan, { bytesRead, seconds, verified, tensors: loaded });
  },
};
