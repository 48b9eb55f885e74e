import type { Context, Owned } from '@warpline/cuda-core';
import type * as Generated from '../kernels/generated';
import { sampleModule } from '../kernels/generated/sample';
import { stepsModule } from '../kernels/generated/steps';
import type { ModelSpec } from '../model/spec';
import { formatOf } from './formats';

type Modules = typeof Generated;

/* eslint-disable @typescript-eslint/no-require-imports -- Reading PTX that a model does not use would delay its start. */
const experts = (): Modules['expertsModule'] =>
  require('../kernels/generated/experts').expertsModule;
const portable = (): Modules['portableModule'] =>
  require('../kernels/generated/portable').portableModule;
const ATTENTION: Record<64 | 128 | 256, () => Modules['attention64Module']> = {
  64: () => require('../kernels/generated/attention-64').attention64Module,
  128: () => require('../kernels/generated/attention-128').attention128Module,
  256: () => require('../kernels/generated/attention-256').attention256Module,
};
/* eslint-enable @typescript-eslint/no-require-imports */

/** The head sizes that have kernels. */
export type PaddedHead = keyof typeof ATTENTION;

export function paddedHead({ headSize }: ModelSpec): PaddedHead {
  return headSize <= 64 ? 64 : headSize <= 128 ? 128 : 256;
}

/** Reads the largest of the modules that a model is likely to use, which needs no context yet. */
export function readKernels(spec: ModelSpec): void {
  ATTENTION[paddedHead(spec)]();
  for (const { up, down } of spec.layers)
    for (const { weight } of [up, down]) formatOf(weight.dtype).module();
}

/** Keeps a resource until the engine is disposed. */
export type Own = <T extends Owned>(resource: T) => T;

function once<Value, Key = void>(make: (key: Key) => Value): (key: Key) => Value {
  const made = new Map<Key, Value>();
  return (key) => made.get(key) ?? (made.set(key, make(key)).get(key) as Value);
}

/** A context's kernels. Each module is loaded when first asked for, so a model pays only for its own. */
export function kernelsOf(context: Context, own: Own) {
  const { major } = context.device.computeCapability;
  // One text serves every GPU: what needs sm_90 stands in it as comments.
  const suited = <Image extends { ptx: string }>(image: Image): Image => {
    if (major < 9) return image;
    const ptx = image.ptx.replace(/\.target sm_\d+/, '.target sm_90').replaceAll('// sm_90: ', '');
    return { ...image, ptx };
  };
  return {
    hasTensorCores: major >= 8,
    steps: once(() => {
      const module = own(context.loadModule(suited(stepsModule)));
      return {
        embed: module.kernel('embed'),
        normalize: module.kernel('normalize'),
        rotate: module.kernel('rotate'),
        rotate4: module.kernel('rotate4'),
        activate: module.kernel('activate'),
      };
    }),
    experts: once(() => {
      const module = own(context.loadModule(suited(experts())));
      return {
        route: module.kernel('route'),
        fillSlots: module.kernel('fillSlots'),
        gather: module.kernel('gather'),
      };
    }),
    sample: once(() => own(context.loadModule(suited(sampleModule))).kernel('sample')),
    portable: once(() => {
      const module = own(context.loadModule(suited(portable())));
      return { product: module.kernel('product'), attend: module.kernel('attend') };
    }),
    products: once((dtype: string) => {
      const module = own(context.loadModule(suited(formatOf(dtype).module())));
      return {
        8: module.kernel('product8'),
        32: module.kernel('product32'),
        128: module.kernel('product128'),
      };
    }),
    attention: once((head: PaddedHead) => {
      const module = own(context.loadModule(suited(ATTENTION[head]())));
      return { prompt: module.kernel('attendPrompt'), token: module.kernel('attendToken') };
    }),
  };
}

export type Kernels = ReturnType<typeof kernelsOf>;
