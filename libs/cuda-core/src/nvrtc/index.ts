export type { LibraryInfo } from '../native/library-search';
export { type Compilation, compile } from './compile';
export { CompileError } from './compile-error';
export {
  type GeneratedModule,
  generateModule,
  type GenerateOptions,
  type Generation,
  sourcePathsOf,
  type TargetCode,
} from './generate-module';
export type * from './kernel-description';
export type { NvrtcInfo } from './nvrtc-library';
export type { CompileOptions, OfflineCompileOptions, Source } from './options';
