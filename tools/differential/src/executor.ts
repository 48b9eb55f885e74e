import {
  f16,
  f32,
  f64,
  i32,
  ptr,
  TensorMap,
  tensorMap,
  u8,
  type Context,
  type DeviceArray,
  type Module,
} from '@warpline/cuda-core';
import type { Column, Launch } from './cases/case';

const ELEMENTS = { u8, f16, f32, f64 };

/** Runs cases on one context, real or simulated. */
export class Executor {
  #loaded?: { ptx: string; module: Module };

  constructor(readonly context: Context) {}

  /** Resolves to the bytes of the output arrays, end to end. */
  async run({ ptx, entry, shape, args }: Launch): Promise<Uint8Array> {
    const signature = args.map((arg) =>
      typeof arg === 'number' ? i32 : arg.tensor ? tensorMap : ptr(u8),
    );
    const kernel = this.#load(ptx).kernel(entry, signature);
    const arrays = new Map<Column, DeviceArray<'u8'>>();
    try {
      const values = args.map((arg) => {
        if (typeof arg === 'number') return arg;
        const array = this.context.alloc(u8, arg.data.length);
        arrays.set(arg, array);
        const { tensor } = arg;
        return tensor ? new TensorMap(array.as(ELEMENTS[tensor.type]), tensor.options) : array;
      });
      await Promise.all([...arrays].map(([{ data }, array]) => array.upload(data)));
      kernel.launch(shape, ...values);
      const outputs = [...arrays].filter(([{ role }]) => role === 'output');
      return Buffer.concat(await Promise.all(outputs.map(([, array]) => array.download())));
    } finally {
      for (const array of arrays.values()) array.dispose();
    }
  }

  /** Neighbouring whole kernels share a module, which is large when built for debugging. */
  #load(ptx: string): Module {
    if (this.#loaded?.ptx !== ptx) {
      const module = this.context.loadModule(ptx);
      this.#loaded?.module.dispose();
      this.#loaded = { ptx, module };
    }
    return this.#loaded.module;
  }
}
