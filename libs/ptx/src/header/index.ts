export { PtxError, PtxSyntaxError } from '../errors';
export type { KernelParam } from './params';
export { type KernelHeader, type ModuleHeader, parseHeader } from './parse-header';
