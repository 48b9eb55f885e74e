import type { Case } from './case';
import { atomicCases } from './instructions/atomic';
import { bulkCopyCases } from './instructions/bulk-copy';
import { clusterCases } from './instructions/cluster';
import { comparisonCases } from './instructions/comparison';
import { contractionCases } from './instructions/contraction';
import { floatConversionCases, integerConversionCases } from './instructions/conversion';
import {
  approximateCases,
  doubleCases,
  halfCases,
  singleCases,
} from './instructions/floating-point';
import { bitCases, carryCases, integerCases, videoCases } from './instructions/integer';
import { languageCases } from './instructions/language';
import { matrixCases, warpgroupCases } from './instructions/matrix';
import { memoryCases } from './instructions/memory';
import { stackCases } from './instructions/stack';
import { warpCases } from './instructions/warp';

/** The generated cases, by the name of their family and of its fixture. */
export const instructionFamilies: Record<string, () => Case[]> = {
  integer: integerCases,
  bits: bitCases,
  carry: carryCases,
  video: videoCases,
  comparison: comparisonCases,
  'integer-conversion': integerConversionCases,
  'float-conversion': floatConversionCases,
  half: halfCases,
  single: singleCases,
  double: doubleCases,
  contraction: contractionCases,
  approximate: approximateCases,
  warp: warpCases,
  atomic: atomicCases,
  memory: memoryCases,
  cluster: clusterCases,
  matrix: matrixCases,
  warpgroup: warpgroupCases,
  'bulk-copy': bulkCopyCases,
  stack: stackCases,
  language: languageCases,
};
