import type { LibraryHandle } from 'koffi';
import type { Pointer } from '../driver/abi';
import { withKoffi } from './koffi';

interface Libc {
  calloc(count: number, size: number): number;
  free(address: number): void;
  memcpy(to: Pointer, from: Pointer, bytes: number): void;
  memcmp(a: number, b: number, bytes: number): number;
  memmove(to: Pointer, from: Pointer, bytes: number): void;
  memset(to: Pointer, value: number, bytes: number): void;
  strlen(address: number): number;
  getenv(name: string): string | null;
  setenv(name: string, value: string, overwrite: number): number;
}

let bound: Libc | undefined;
let thisProcess: LibraryHandle | undefined;

/** Binds a function that the process already has, such as one of the C library's. */
export function bindProcessFunction<F>(name: string, result: string, parameters: string[]): F {
  return withKoffi(({ load }) => (thisProcess ??= load(null)).func(name, result, parameters) as F);
}

/** The parts of the C library that Warpline uses. Addresses come back as numbers. */
export function libc(): Libc {
  return (bound ??= {
    calloc: bindProcessFunction('calloc', 'uintptr_t', ['size_t', 'size_t']),
    free: bindProcessFunction('free', 'void', ['uintptr_t']),
    memcpy: bindProcessFunction('memcpy', 'void', ['void *', 'void *', 'size_t']),
    memcmp: bindProcessFunction('memcmp', 'int', ['uintptr_t', 'uintptr_t', 'size_t']),
    memmove: bindProcessFunction('memmove', 'void', ['void *', 'void *', 'size_t']),
    memset: bindProcessFunction('memset', 'void', ['void *', 'int', 'size_t']),
    strlen: bindProcessFunction('strlen', 'size_t', ['uintptr_t']),
    getenv: bindProcessFunction('getenv', 'const char *', ['const char *']),
    setenv: bindProcessFunction('setenv', 'int', ['const char *', 'const char *', 'int']),
  });
}

let glibc: boolean | undefined;

/** NVIDIA's driver needs glibc, so only the simulator runs without it, on one thread. */
export function hasGlibc(): boolean {
  try {
    glibc ??= Boolean(bindProcessFunction('gnu_get_libc_version', 'const char *', []));
  } catch {
    glibc = false;
  }
  return glibc;
}
