/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Runs chat models on NVIDIA GPUs. Start from {@link loadLlm}.
 *
 * @packageDocumentation
 */

// First, for the `require` that it gives an ES module bundle.
import '@warpline/cuda-core';

export { type LlmProgress, loadLlm, type LoadLlmOptions } from './load-llm';
export type { ChatOptions, GenerateOptions, Llm, LogitsOptions } from './llm';
export type { Chunk, Completion, Finish, Generation } from './generation';
export type { EngineStats } from './engine/engine';
export type { ExpertStats } from './engine/expert-tally';
export type { ScoredToken } from './engine/request';
export type { Sampling } from './sampling';

export { loadTokenizer, type ModelSource, type TokenizerOptions } from './text/load-tokenizer';
export type { EncodeOptions, Tokenizer } from './text/tokenizer';
export type { ChatMessage, TemplateOptions, Tool, ToolCall } from './text/messages';

export { LlmError } from './errors';
