/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Runs chat models on NVIDIA GPUs.
 *
 * @packageDocumentation
 */

export { LlmError } from './errors';
