import { closeSync, openSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { koffi } from '../native/koffi';
import { bindProcessFunction } from '../native/libc';

export const O_NONBLOCK = 0x800;
export const O_CLOEXEC = 0x80000;

const PROTOTYPES = {
  close: ['int', 'int'],
  connect: ['int', 'int', 'void *', 'uint32_t'],
  bind: ['int', 'int', 'void *', 'uint32_t'],
  dup3: ['int', 'int', 'int', 'int'],
  getsockopt: ['int', 'int', 'int', 'int', 'void *', 'void *'],
  inotify_add_watch: ['int', 'int', 'const char *', 'uint32_t'],
  inotify_init1: ['int', 'int'],
  inotify_rm_watch: ['int', 'int', 'int'],
  read: ['intptr_t', 'int', 'void *', 'size_t'],
  recvmsg: ['intptr_t', 'int', 'void *', 'int'],
  sendmsg: ['intptr_t', 'int', 'void *', 'int'],
  socket: ['int', 'int', 'int', 'int'],
};

type Call = (...args: (number | string | Uint8Array | Uint32Array)[]) => number;
const bound: Partial<Record<keyof typeof PROTOTYPES, Call>> = {};

/** Calls the C library. A failure gives minus `errno`. */
export function system(name: keyof typeof PROTOTYPES, ...args: Parameters<Call>): number {
  const [type, ...parameters] = PROTOTYPES[name];
  const result = (bound[name] ??= bindProcessFunction<Call>(name, type, parameters))(...args);
  return result < 0 ? -koffi().errno() : result;
}

/** As `system`, throwing on failure. */
export function checked(name: keyof typeof PROTOTYPES, ...args: Parameters<Call>): number {
  return orThrow(name, system(name, ...args));
}

/** Throws a failure as Node's own calls do. */
export function orThrow(name: string, result: number): number {
  if (result >= 0) return result;
  const code = getSystemErrorName(result);
  throw Object.assign(new Error(`${name} failed: ${code}`), { code, syscall: name });
}

/** Moves a descriptor to a number that Node opened, which it closes when this worker ends. */
export function tracked(raw: number): number {
  let fd: number | undefined;
  try {
    return checked('dup3', raw, (fd = openSync('/dev/null', 'r')), O_CLOEXEC);
  } catch (error) {
    if (fd !== undefined) closeSync(fd);
    throw error;
  } finally {
    system('close', raw);
  }
}
