import type { KernelHeader, KernelParam } from '@warpline/ptx/header';
import type { ContextState } from '../../engine/context/context-state';
import { CUresult } from '../../driver/generated/enums';
import { ArgumentError } from '../../base/errors';
import { Output } from '../../engine/caller';
import { invalid } from '../../base/checks';
import { isParameterType, type ParameterType } from '../types/parameter-type';

type Declared = Pick<KernelParam, 'size'> & Partial<Pick<KernelParam, 'type' | 'isArray'>>;

/** The parameters' sizes according to the driver, which can tell from CUDA 12.4 on. */
function askDriver(context: ContextState, handle: number): Declared[] | undefined {
  if (!context.driver.has('cuFuncGetParamInfo')) return undefined;
  const declared: Declared[] = [];
  const [offset, size] = [new Output(), new Output()];
  for (;;) {
    const index = declared.length;
    const result = context.attempt('cuFuncGetParamInfo', handle, index, offset.memory, size.memory);
    if (result === CUresult.CUDA_ERROR_INVALID_VALUE) return declared;
    context.check(result, 'cuFuncGetParamInfo');
    declared.push({ size: size.value });
  }
}

function matches(type: ParameterType, declared: Declared): boolean {
  if (type.bytes !== declared.size) return false;
  if (declared.type === undefined) return true;
  // A struct is an array of bytes in PTX, and so is a __half, which is a struct in C++.
  if (declared.isArray) return type.ptxTypes.length === 0 || type.ptxTypes.includes('f16');
  return type.ptxTypes.includes(declared.type);
}

function describe({ type, size, isArray }: Declared): string {
  if (type === undefined) return `${size} bytes`;
  return isArray ? `a struct of ${size} bytes` : `.${type}`;
}

/** Refuses a signature that does not fit the kernel. Returns whether there was a way to tell. */
export function checkSignature(
  context: ContextState,
  kernel: { name: string; handle: number },
  signature: readonly ParameterType[],
  header: KernelHeader | undefined,
): boolean {
  if (!Array.isArray(signature) || !signature.every(isParameterType)) {
    throw invalid('A signature', 'an array of types, such as [f32, ptr(f32)]', signature);
  }
  const declared = header?.params ?? askDriver(context, kernel.handle);
  if (!declared) return false;
  if (declared.length !== signature.length) {
    const message =
      `Kernel ${kernel.name} has ${declared.length} parameters ` +
      `(${declared.map(describe).join(', ')}), but the signature has ${signature.length}`;
    throw new ArgumentError('SIGNATURE_MISMATCH', message, signature.length, declared.length);
  }
  signature.forEach((type, index) => {
    if (matches(type, declared[index])) return;
    const message =
      `Parameter ${index + 1} of kernel ${kernel.name} is ${describe(declared[index])}, ` +
      `but the signature says ${type.name}, of ${type.bytes} bytes`;
    throw new ArgumentError('SIGNATURE_MISMATCH', message, type.name);
  });
  return true;
}
