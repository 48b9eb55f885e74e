/**
 * Names spans of time for Nsight Systems, Nsight Compute and other profilers that listen to NVTX. It
 * needs no library. With no profiler, a call does nothing and loads nothing.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />
import '../base/bundled-require';
import { attachNvtxTool, type NvtxTool } from '../native/nvtx-tool';

/** A name, or a function that makes one, which is called only when a profiler listens. */
export type Label = string | (() => string);

const NO_RANGE: Disposable = Object.freeze({ [Symbol.dispose]: () => undefined });

let tool: NvtxTool | undefined;

/** A profiler names its library in this variable. As in C, one that will not load is not listening. */
function attach(): NvtxTool {
  const path = process.env.NVTX_INJECTION64_PATH;
  try {
    return path ? attachNvtxTool(path) : {};
  } catch {
    return {};
  }
}

const textOf = (label: Label) => String(typeof label === 'function' ? label() : label);

/** Marks an instant. */
export function mark(label: Label): void {
  (tool ??= attach()).mark?.(textOf(label));
}

/**
 * Starts a range, which ends when it is disposed. Ranges may overlap, and may span an `await`.
 *
 * @example
 * ```ts
 * using _ = range(() => `layer ${index}`);
 * ```
 */
export function range(label: Label): Disposable {
  const { startRange, endRange } = (tool ??= attach());
  if (!startRange) return NO_RANGE;
  let id: number | bigint | undefined = startRange(textOf(label));
  return {
    [Symbol.dispose]() {
      if (id !== undefined) endRange?.(id);
      id = undefined;
    },
  };
}
