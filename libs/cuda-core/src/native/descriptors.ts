import { bindProcessFunction } from './libc';

const F_DUPFD_CLOEXEC = 1030;
const MFD_CLOEXEC = 1;

let fcntl: ((fd: number, command: number, argument: number) => number) | undefined;
let close: ((fd: number) => number) | undefined;
let memfd: ((name: string, flags: number) => number) | undefined;

/** Another descriptor for the same open file, or -1. */
export function duplicateDescriptor(fd: number): number {
  fcntl ??= bindProcessFunction<NonNullable<typeof fcntl>>('fcntl', 'int', ['int', 'int', 'int']);
  return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/** The descriptor of a new, empty file that lies in memory, or -1. */
export function memoryFile(name: string): number {
  memfd ??= bindProcessFunction<NonNullable<typeof memfd>>('memfd_create', 'int', ['str', 'uint']);
  return memfd(name, MFD_CLOEXEC);
}

/** Closes a descriptor that Node did not open, which `fs.closeSync` warns of in a worker. */
export function closeDescriptor(fd: number): void {
  close ??= bindProcessFunction<NonNullable<typeof close>>('close', 'int', ['int']);
  close(fd);
}
