import { f32, i32, ptr, type Context, type DeviceArray, type Module } from '@warpline/cuda-core';

/** One computation, twice over: as a kernel and as a plain loop, on the same random data. */
export interface Workload {
  name: string;
  launch(): void;
  loop(): void;
  inputs: DeviceArray[];
  kernelResult: DeviceArray<'f32'>;
  loopResult: Float32Array;
}

const randomFloats = (length: number) => Float32Array.from({ length }, () => 0.5 + Math.random());

function saxpyLoop(a: number, x: Float32Array, y: Float32Array, n: number): void {
  for (let i = 0; i < n; i++) y[i] = a * x[i] + y[i];
}

function matmulLoop(a: Float32Array, b: Float32Array, c: Float32Array, n: number): void {
  for (let row = 0; row < n; row++) {
    for (let column = 0; column < n; column++) {
      let sum = 0;
      for (let k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
      c[row * n + column] = sum;
    }
  }
}

export async function saxpy(context: Context, module: Module): Promise<Workload> {
  const [n, a, block] = [1_000_000, 2.5, 256];
  const kernel = module.kernel('saxpy', [f32, ptr(f32), ptr(f32), i32]);
  const [x, y] = [randomFloats(n), randomFloats(n)];
  const [deviceX, deviceY] = [await context.upload(x), await context.upload(y)];
  return {
    name: 'saxpy of a million elements',
    launch: () => kernel.launch({ grid: Math.ceil(n / block), block }, a, deviceX, deviceY, n),
    loop: () => saxpyLoop(a, x, y, n),
    inputs: [deviceX],
    kernelResult: deviceY,
    loopResult: y,
  };
}

export async function matmul(context: Context, module: Module): Promise<Workload> {
  const [n, tile] = [128, 16];
  const kernel = module.kernel('matmul', [ptr(f32), ptr(f32), ptr(f32), i32]);
  const [a, b, c] = [randomFloats(n * n), randomFloats(n * n), new Float32Array(n * n)];
  const [deviceA, deviceB] = [await context.upload(a), await context.upload(b)];
  const deviceC = context.zeros(f32, n * n);
  return {
    name: 'Tiled matmul of 128 × 128',
    launch: () =>
      kernel.launch(
        { grid: [n / tile, n / tile], block: [tile, tile] },
        deviceA,
        deviceB,
        deviceC,
        n,
      ),
    loop: () => matmulLoop(a, b, c, n),
    inputs: [deviceA, deviceB],
    kernelResult: deviceC,
    loopResult: c,
  };
}
