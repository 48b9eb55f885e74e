import type { Case, Column, LaunchShape, Tolerance } from './case';
import { Random } from './random';
import { encodeFloat, layoutOf, packValues, type ValueType } from './value-types';

/** A compiled `.cu` file. */
export interface KernelModule {
  ptx: string;
}

interface ArraySpec {
  role: 'input' | 'output';
  type: ValueType;
  length: number;
}

type KernelSpec = [shape: LaunchShape, args: (ArraySpec | number)[], tolerance?: Tolerance];

/** Random bits, or for floating-point types random numbers between -4 and 4. */
const input = (type: ValueType, length: number): ArraySpec => ({ role: 'input', type, length });
/** Zeroed before the launch. */
const output = (type: ValueType, length: number): ArraySpec => ({ role: 'output', type, length });

const linear = (grid: number, block: number): LaunchShape => ({ grid, block });

/** A kernel whose threads each read one value and write one. */
const mapping = (grid: number, block: number, from: ValueType, to = from): KernelSpec => [
  linear(grid, block),
  [input(from, grid * block), output(to, grid * block)],
];

/** For kernels whose library functions use approximate instructions, of up to 2 ulps each. */
const fewUlps = { ulps: 4 };

// prettier-ignore
const kernels: Record<string, KernelSpec> = {
  sumTree: [{ ...linear(4, 128), sharedBytes: 512 }, [input('f32', 3001), output('f32', 4), 3001]],
  dotByShuffle: [linear(2, 96), [input('f64', 999), input('f64', 999), output('f64', 6), 999]],
  extremesByRedux: [linear(3, 128), [input('s32', 384), output('s32', 3)]],
  argmaxByCompareAndSwap: [linear(3, 128), [input('f32', 384), output('u64', 1)]],
  sumInLastBlock: [linear(7, 64), [input('u32', 448), output('u32', 8)]],
  countAtBarrier: [linear(8, 100), [input('s32', 800), output('s32', 8)]],
  histogram: [linear(3, 96), [input('u8', 5000), output('u32', 256), 5000]],
  histogramByMatch: [linear(4, 128), [input('u8', 512), output('u32', 16)]],

  scanByShuffle: mapping(2, 256, 's16', 's32'),
  scanByDoubling: mapping(2, 256, 'f32'),
  scanBySweeps: mapping(1, 256, 'u32', 'u64'),
  compactByBallot: [linear(1, 32), [input('s32', 512), output('s32', 512), 512]],
  bitonicSort: mapping(1, 256, 'f32'),
  radixSort: mapping(1, 256, 'u8'),
  insertionSortInLocalArray: [linear(1, 48), [input('s16', 576), output('s16', 576)]],

  saxpyByFours: [linear(2, 64), [input('f32', 400), input('f32', 400), output('f32', 400), 100]],
  transpose: [{ grid: [3, 2], block: [16, 16] }, [input('s16', 777), output('s16', 777), 21, 37]],
  tiledMatmul: [{ grid: [2, 2], block: [16, 16] }, [input('f32', 729), input('f32', 729), output('f32', 729), 27]],
  stencil3d: [{ grid: [2, 3, 4], block: [4, 3, 2] }, [input('f32', 343), output('f32', 343), 7]],
  softmax: [linear(4, 32), [input('f32', 400), output('f32', 400), 100], { ulps: 8 }],
  rmsNorm: [linear(4, 32), [input('f32', 400), input('f32', 100), output('f32', 400), 100]],
  rotaryEmbedding: [linear(2, 80), [input('f32', 320), output('f32', 320)]],
  singleMathLibrary: [linear(1, 64), [input('f32', 64), output('f32', 512)], fewUlps],
  doubleMathLibrary: [linear(1, 64), [input('f64', 64), output('f64', 256)]],

  halfPairArithmetic: [linear(2, 128), [input('f16', 512), input('f16', 512), output('f16', 512)]],
  halfMatrixVector: [linear(4, 128), [input('f16', 1600), input('f16', 100), output('f16', 16), 100]],
  bfloatResidual: [linear(2, 128), [input('bf16', 512), input('f32', 512), output('bf16', 512)]],
  fp8RoundTrip: [linear(2, 128), [input('f32', 256), output('u8', 512), output('f32', 256)]],
  dequantiseFourBit: [linear(2, 128), [input('f16', 16), input('u8', 256), output('f16', 512)]],
  dequantiseSixBit: [linear(2, 128), [input('u8', 8 * 26), output('f32', 256)]],
  quantiseEightBit: [linear(4, 128), [input('f32', 512), output('s8', 512), output('f16', 16)]],
  quantisedDot: [linear(1, 128), [input('s32', 512), input('s32', 512), output('s32', 128)]],

  structsThroughCalls: mapping(2, 64, 's32', 'f64'),
  recursion: mapping(1, 64, 'u32'),
  functionPointers: mapping(2, 64, 'u32'),
  virtualCalls: mapping(2, 64, 'f32'),
  initialisedGlobals: [linear(2, 64), [input('f32', 132), output('f32', 128)]],
  bytecodeInterpreter: [linear(2, 64), [input('u8', 160), output('u32', 128)]],
  modularPower: mapping(2, 64, 'u64'),
  wideMultiply: [linear(1, 64), [input('u32', 256), output('u32', 256)]],
  mandelbrot: [linear(30, 32), [output('u8', 960)]],

  doubleBufferedCopies: [linear(1, 64), [input('u32', 1280), output('u32', 64), 5]],
  mixAcrossGrid: [{ ...linear(4, 64), cooperative: true }, [input('u32', 256), output('u32', 256)]],
  rotateWithinCluster: [{ ...linear(8, 64), cluster: 4 }, [input('u32', 512), output('u32', 512)]],
  clusterHistogram: mapping(4, 64, 'u8', 'u32'),
  tilesOfEight: mapping(2, 64, 's16', 's32'),
  spinLock: [linear(2, 40), [input('u32', 80), output('u32', 2)]],
};

function column({ role, type, length }: ArraySpec, name: string, random: Random): Column {
  const { float } = layoutOf(type);
  const draw = () =>
    float ? encodeFloat(Number(random.bits(53)) / 2 ** 50 - 4, float) : random.bits(64);
  const values = Array.from({ length }, role === 'input' ? draw : () => 0n);
  return { role, name, type, data: packValues(values, type) };
}

/** A case for each whole kernel, as one compiler built the files in `kernels/`. */
export function wholeKernelCases(modules: readonly KernelModule[]): Case[] {
  return Object.entries(kernels).map(([entry, [shape, specs, tolerance]]) => {
    const module = modules.find(({ ptx }) => ptx.includes(`.entry ${entry}(`));
    if (!module) throw new Error(`No module has the kernel ${entry}`);
    const random = new Random(entry);
    const args = specs.map((spec, index) =>
      typeof spec === 'number' ? spec : column(spec, `argument ${index}`, random),
    );
    return { id: entry, ptx: module.ptx, entry, shape, args, rowWise: false, tolerance };
  });
}
