import type { Context, Owned } from '@warpline/cuda-core';
import { attention128Module } from '../kernels/generated/attention-128';
import { attention256Module } from '../kernels/generated/attention-256';
import { attention64Module } from '../kernels/generated/attention-64';
import { expertsModule } from '../kernels/generated/experts';
import { portableModule } from '../kernels/generated/portable';
import { sampleModule } from '../kernels/generated/sample';
import { stepsModule } from '../kernels/generated/steps';
import { formatOf } from './formats';

const ATTENTION = {
  64: attention64Module,
  128: attention128Module,
  256: attention256Module,
};

/** The head sizes that have kernels. */
export type PaddedHead = keyof typeof ATTENTION;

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
      const module = own(context.loadModule(suited(expertsModule)));
      return {
        route: module.kernel('route'),
        fillSlots: module.kernel('fillSlots'),
        gather: module.kernel('gather'),
      };
    }),
    sample: once(() => own(context.loadModule(suited(sampleModule))).kernel('sample')),
    portable: once(() => {
      const module = own(context.loadModule(suited(portableModule)));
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
      const module = own(context.loadModule(suited(ATTENTION[head])));
      return { prompt: module.kernel('attendPrompt'), token: module.kernel('attendToken') };
    }),
  };
}

export type Kernels = ReturnType<typeof kernelsOf>;
