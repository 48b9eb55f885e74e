import type { Case } from './case';
import { instructionFamilies } from './instruction-families';
import { manifest } from './kernels/generated';
import { wholeKernelCases, type KernelModule } from './whole-kernels';

/** Cases that are recorded in one fixture. */
export interface Family {
  name: string;
  /** The whole kernels as the GPU machine's compiler built them. The fixture keeps this PTX. */
  modules?: KernelModule[];
}

const checkedIn: Record<string, () => Case[]> = {
  ...instructionFamilies,
  kernels: () => wholeKernelCases(manifest),
};

/** The families whose PTX is generated here or checked in. */
export const checkedInFamilies: Family[] = Object.keys(checkedIn).map((name) => ({ name }));

export const casesOf = ({ name, modules }: Family): Case[] =>
  modules ? wholeKernelCases(modules) : checkedIn[name]();
