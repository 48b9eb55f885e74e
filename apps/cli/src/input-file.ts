import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { ArgumentError } from '@warpline/cuda-core';

/** Reads a whole file. Unlike Node's, every error names it: EISDIR does not. */
export function readInput(path: string): Promise<Buffer> {
  return readFile(path).catch((error: NodeJS.ErrnoException) => {
    if (error.path === undefined) error.message += ` '${path}'`;
    throw error;
  });
}

/** Reads a UTF-8 file, or for `-` the standard input, without its byte order mark. */
export async function readTextInput(path: string): Promise<string> {
  const bytes = await (path === '-' ? buffer(process.stdin) : readInput(path));
  if (isUtf8(bytes)) return new TextDecoder().decode(bytes);
  throw new ArgumentError('INVALID_ARGUMENT', `${path} is not UTF-8 text`, path);
}
