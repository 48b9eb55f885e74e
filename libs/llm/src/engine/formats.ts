import type { GeneratedModule } from '@warpline/cuda-core';
import type { productF32Module } from '../kernels/generated';
import { WEIGHT_TYPES, type WeightType } from '../model/spec';

type Products = GeneratedModule<typeof productF32Module.kernels>;

/** A weight type as the kernels know it. */
export interface Format {
  /** Its index in kernels/formats.cuh. */
  readonly id: number;
  /** Its tensor-core products. Every format's have the same signatures. */
  readonly module: () => Products;
  /** The columns that those take at a time, and the shared memory that a row of so many needs. */
  readonly chunk: number;
  readonly pitch: number;
}

/* eslint-disable @typescript-eslint/no-require-imports -- Reading all 4 MB of PTX would delay every start. */
const FORMATS: Record<WeightType, [module: () => Products, chunk: number, pitch: number]> = {
  F32: [() => require('../kernels/generated/product-f32').productF32Module, 64, 272],
  F16: [() => require('../kernels/generated/product-f16').productF16Module, 64, 136],
  BF16: [() => require('../kernels/generated/product-bf16').productBf16Module, 64, 136],
  Q8_0: [() => require('../kernels/generated/product-q8-0').productQ80Module, 256, 304],
  Q4_0: [() => require('../kernels/generated/product-q4-0').productQ40Module, 256, 176],
  Q4_1: [() => require('../kernels/generated/product-q4-1').productQ41Module, 256, 208],
  Q5_0: [() => require('../kernels/generated/product-q5-0').productQ50Module, 256, 208],
  Q5_1: [() => require('../kernels/generated/product-q5-1').productQ51Module, 256, 224],
  Q2_K: [() => require('../kernels/generated/product-q2-k').productQ2KModule, 256, 112],
  Q3_K: [() => require('../kernels/generated/product-q3-k').productQ3KModule, 256, 144],
  Q4_K: [() => require('../kernels/generated/product-q4-k').productQ4KModule, 256, 160],
  Q5_K: [() => require('../kernels/generated/product-q5-k').productQ5KModule, 256, 208],
  Q6_K: [() => require('../kernels/generated/product-q6-k').productQ6KModule, 256, 240],
  IQ4_NL: [() => require('../kernels/generated/product-iq4-nl').productIq4NlModule, 256, 176],
  IQ4_XS: [() => require('../kernels/generated/product-iq4-xs').productIq4XsModule, 256, 160],
  MXFP4: [() => require('../kernels/generated/product-mxfp4').productMxfp4Module, 256, 176],
};

/** The format of a tensor's `dtype`, which the model's reader has checked. */
export function formatOf(dtype: string): Format {
  const [module, chunk, pitch] = FORMATS[dtype as WeightType];
  return { id: WEIGHT_TYPES.indexOf(dtype as WeightType), module, chunk, pitch };
}
