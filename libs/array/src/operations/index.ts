/**
 * The functions of arrays. Each is on {@link Arrays}, and is also a method of its first argument.
 *
 * @module
 */
export { save } from '../io/npy';
export * from './counting';
export * from './elementwise';
export * from './indexing';
export * from './matmul';
export * from './reading';
export * from './reductions';
export * from './scan';
export * from './sorting';
export * from './views';
