import { f32, i32, type Module, ptr, struct } from '@warpline/cuda-core';

const floats = ptr(f32);
const counter = ptr(i32);
const matrix = struct({ data: ptr(), type: i32, rows: i32, columns: i32 });
const attention = struct({ heads: i32, keyHeads: i32, headSize: i32, capacity: i32 });

/** The kernels of `kernels/llama.cu`, with their signatures. */
export function kernelsOf(module: Module) {
  return {
    embed: module.kernel('embed', [floats, matrix, counter]),
    normalise: module.kernel('normalise', [floats, floats, matrix, f32]),
    multiply: module.kernel('multiply', [floats, matrix, floats, floats]),
    remember: module.kernel('remember', [
      floats,
      floats,
      floats,
      floats,
      floats,
      counter,
      attention,
      i32,
      f32,
    ]),
    score: module.kernel('score', [floats, floats, floats, counter, attention]),
    attend: module.kernel('attend', [floats, floats, floats, counter, attention]),
    swiglu: module.kernel('swiglu', [floats, floats, i32]),
  };
}

/** What {@link kernelsOf} gives. */
export type Kernels = ReturnType<typeof kernelsOf>;
