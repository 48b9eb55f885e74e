export type { LibraryInfo } from '../native/library-search';
export { type Compilation, compile } from './compile';
export { CompileError } from './compile-error';
export { findNvrtc, type NvrtcInfo } from './nvrtc-library';
export type { CompileOptions, OfflineCompileOptions } from './options';
