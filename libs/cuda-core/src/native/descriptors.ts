import { constants } from 'node:fs';
import { bindProcessFunction } from './libc';

const F_GETFL = 3;
const F_DUPFD_CLOEXEC = 1030;
const MFD_CLOEXEC = 1;

type Call = (...args: (number | string)[]) => number;

const bound = new Map<string, Call>();

function call(name: string, result: string, ...parameters: string[]): Call {
  if (!bound.has(name)) bound.set(name, bindProcessFunction<Call>(name, result, parameters));
  return bound.get(name) as Call;
}

const fcntl = (fd: number, command: number) =>
  call('fcntl', 'int', 'int', 'int', 'int')(fd, command, 0);

/** Another descriptor for the same open file, or -1. */
export const duplicateDescriptor = (fd: number): number => fcntl(fd, F_DUPFD_CLOEXEC);

/** The descriptor of a new, empty file that lies in memory, or -1. */
export const memoryFile = (name: string): number =>
  call('memfd_create', 'int', 'str', 'uint')(name, MFD_CLOEXEC);

/** Closes a descriptor that Node did not open, which `fs.closeSync` warns of in a worker. */
export const closeDescriptor = (fd: number): void => void call('close', 'int', 'int')(fd);

/** Whether it was opened for reading with `O_DIRECT`, which allows only aligned reads. */
export function isDirect(fd: number): boolean {
  const flags = fcntl(fd, F_GETFL);
  return flags !== -1 && (flags & constants.O_DIRECT) !== 0 && (flags & constants.O_WRONLY) === 0;
}
