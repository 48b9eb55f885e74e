/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Serves language models over OpenAI's protocol. Start from {@link createHandler} and {@link listen}.
 *
 * @packageDocumentation
 */

// First, for the `require` that it gives an ES module bundle.
import '@warpline/cuda-core';

export { createHandler, type Handler, type HandlerOptions } from './handler';
export { listen, type Listener, type ListenOptions } from './listen';
export { type AccessOptions, isLoopback } from './access';
export type { Limits } from './limits';
export type { LanguageModel, ServedModel } from './models';
