import { type Context, f32, i32, type Module, ptr, struct } from '@warpline/cuda-core';
import * as generated from '../kernels/generated';
import { formatOf } from './formats';

const p = ptr();
const matrix = struct({ weights: p, format: i32, rows: i32, columns: i32 });
const vector = struct({ values: p, format: i32 });
const shares = struct({ values: p, count: i32, tokens: i32, stride: i32 });
const norm = struct({ epsilon: f32, offset: f32 });
const heads = struct({ shares, bias: vector, norm: vector });
const rope = struct({ frequencies: p, scale: f32, halves: i32 });
const cache = struct({
  batch: p,
  layer: i32,
  heads: i32,
  keyValueHeads: i32,
  headSize: i32,
  padded: i32,
});
const attention = struct({ cache, queries: p, output: p, stride: i32, window: i32, scale: f32 });
const product = struct({
  ...{ weights0: p, weights1: p, weights2: p, rows0: i32, rows1: i32, rows2: i32, columns: i32 },
  ...{ input: p, inputStride: i32, tokens: i32, output: p, outputStride: i32, activation: i32 },
});

const ATTENTION = {
  64: generated.attention64Module,
  128: generated.attention128Module,
  256: generated.attention256Module,
};

/** The head sizes that have kernels. */
export type PaddedHead = keyof typeof ATTENTION;

function once<Key, Value>(make: (key: Key) => Value): (key: Key) => Value {
  const made = new Map<Key, Value>();
  return (key) => made.get(key) ?? (made.set(key, make(key)).get(key) as Value);
}

/** A context's kernels. Each module is compiled when first asked for, so a model pays only for its own. */
export function kernelsOf(context: Context, own: (module: Module) => Module) {
  const { major } = context.device.computeCapability;
  // One text serves every GPU: what needs sm_90 stands in it as comments.
  const load = (ptx: string) =>
    own(
      context.loadModule(
        major < 9
          ? ptx
          : ptx.replace(/\.target sm_\d+/, '.target sm_90').replaceAll('// sm_90: ', ''),
      ),
    );
  return {
    hasTensorCores: major >= 8,
    steps: once<void, ReturnType<typeof stepsOf>>(() => stepsOf(load(generated.stepsModule.ptx))),
    sample: once((_: void) =>
      load(generated.sampleModule.ptx).kernel('sample', [p, p, p, i32, i32, p, p, p, p]),
    ),
    portable: once((_: void) => {
      const module = load(generated.portableModule.ptx);
      return {
        product: module.kernel('product', [matrix, p, i32, i32, p, i32]),
        attend: module.kernel('attend', [attention]),
      };
    }),
    products: once((dtype: string) => {
      const module = load(formatOf(dtype).ptx);
      const of = (tokens: number) => module.kernel(`product${tokens}`, [product]);
      return { 8: of(8), 32: of(32), 128: of(128) };
    }),
    attention: once((head: PaddedHead) => {
      const module = load(ATTENTION[head].ptx);
      return {
        prompt: module.kernel('attendPrompt', [attention, p]),
        token: module.kernel('attendToken', [attention, p, p]),
      };
    }),
  };
}

function stepsOf(module: Module) {
  return {
    embed: module.kernel('embed', [matrix, p, p, f32, p]),
    normalize: module.kernel('normalize', [
      p,
      i32,
      p,
      shares,
      vector,
      vector,
      vector,
      norm,
      p,
      i32,
    ]),
    rotate: module.kernel('rotate', [cache, heads, heads, heads, rope, norm, p]),
    activate: module.kernel('activate', [shares, vector, shares, vector, i32, i32, p, i32]),
  };
}

export type Kernels = ReturnType<typeof kernelsOf>;
