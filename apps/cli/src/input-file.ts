import { readFile } from 'node:fs/promises';

/** Reads a whole file. Unlike Node's, every error names it: EISDIR does not. */
export function readInput(path: string): Promise<Buffer> {
  return readFile(path).catch((error: NodeJS.ErrnoException) => {
    if (error.path === undefined) error.message += ` '${path}'`;
    throw error;
  });
}
