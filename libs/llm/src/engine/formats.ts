import type { GeneratedModule } from '@warpline/cuda-core';
import * as generated from '../kernels/generated';
import { WEIGHT_TYPES, type WeightType } from '../model/spec';

type Products = GeneratedModule<typeof generated.productF32Module.kernels>;

/** A weight type as the kernels know it. */
export interface Format {
  /** Its index in kernels/formats.cuh. */
  readonly id: number;
  /** Its tensor-core products. Every format's have the same signatures. */
  readonly module: Products;
  /** The columns that those take at a time, and the shared memory that a row of so many needs. */
  readonly chunk: number;
  readonly pitch: number;
}

const FORMATS: Record<WeightType, [module: Products, chunk: number, pitch: number]> = {
  F32: [generated.productF32Module, 64, 272],
  F16: [generated.productF16Module, 64, 192],
  BF16: [generated.productBf16Module, 64, 192],
  Q8_0: [generated.productQ80Module, 256, 304],
  Q4_0: [generated.productQ40Module, 256, 176],
  Q4_1: [generated.productQ41Module, 256, 208],
  Q5_0: [generated.productQ50Module, 256, 208],
  Q5_1: [generated.productQ51Module, 256, 224],
  Q2_K: [generated.productQ2KModule, 256, 112],
  Q3_K: [generated.productQ3KModule, 256, 144],
  Q4_K: [generated.productQ4KModule, 256, 160],
  Q5_K: [generated.productQ5KModule, 256, 208],
  Q6_K: [generated.productQ6KModule, 256, 240],
  IQ4_NL: [generated.productIq4NlModule, 256, 176],
  IQ4_XS: [generated.productIq4XsModule, 256, 160],
  MXFP4: [generated.productMxfp4Module, 256, 176],
};

/** The format of a tensor's `dtype`, which the model's reader has checked. */
export function formatOf(dtype: string): Format {
  const [module, chunk, pitch] = FORMATS[dtype as WeightType];
  return { id: WEIGHT_TYPES.indexOf(dtype as WeightType), module, chunk, pitch };
}
