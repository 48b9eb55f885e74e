/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Runs chat models on NVIDIA GPUs.
 *
 * @packageDocumentation
 */

export { loadTokenizer, type ModelSource, type TokenizerOptions } from './text/load-tokenizer';
export type { EncodeOptions, Tokenizer } from './text/tokenizer';
export type { ChatMessage, TemplateOptions, Tool, ToolCall } from './text/messages';

export { LlmError } from './errors';
