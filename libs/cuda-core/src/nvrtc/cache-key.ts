import { createHash, type Hash } from 'node:crypto';
import { readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute } from 'node:path';
import type { Job } from './compiler-main';
import { includedNames } from './includes';

/** Changes when entries of an older Warpline would be misread. */
const FORMAT = 1;

const INCLUDE_FLAG = /^(?:-I=?|--include-path=)(\S.*)$/;
/** Flags that read or write files in ways that are not followed here. */
const UNTRACKED_FLAG = /^\s*--?(I|include|pre-include|(create-|use-)?pch|fdevice-time-trace|time)/;
/** Flags that put the working folder into the output. */
const DEBUG_FLAG = /^\s*(-G|-lineinfo|--device-debug|--generate-line-info)/;

/** Not `path.join`, which would settle `link/..` without looking at the link. */
function within(folder: string, name: string): string {
  return isAbsolute(name) ? name : `${folder}/${name}`;
}

/**
 * Hashes every file that the job could include. NVRTC cannot list them, so each name is tried in
 * each folder where it might look. A new header that hides another thus changes the key too.
 *
 * @returns Whether all could be accounted for.
 */
async function hashIncludes(hash: Hash, job: Job, includeFolders: string[]): Promise<boolean> {
  const everywhere = ['.', dirname(job.fileName), ...includeFolders];
  const sources = [[job.fileName, job.source], ...job.headers];
  const tried = new Set<string>();
  const read = new Set<string>();
  // The list grows as headers are found.
  for (const [includer, text] of sources) {
    const names = includedNames(text);
    if (!names) return false;
    const folders = [dirname(includer), ...everywhere];
    const candidates = names
      .flatMap((name) => folders.map((folder) => within(folder, name)))
      .filter((path) => !tried.has(path) && tried.add(path));
    const found = await Promise.all(
      candidates.map((path) => stat(within(job.cwd, path)).catch(() => undefined)),
    );
    for (const [i, path] of candidates.entries()) {
      if (!found[i] || found[i].isDirectory()) continue;
      if (!found[i].isFile()) return false;
      const folder = await realpath(within(job.cwd, dirname(path)));
      const file = `${folder}/${basename(path)}`;
      hash.update(JSON.stringify([path, file]));
      if (read.has(file)) continue;
      read.add(file);
      const bytes = await readFile(file);
      hash.update(`${bytes.length}:`).update(bytes);
      sources.push([file, bytes.toString()]);
    }
  }
  return true;
}

/** A digest of all that affects a job's output. Undefined when that cannot be known. */
export async function cacheKey(job: Job): Promise<string | undefined> {
  const { cwd, ...request } = job;
  if (job.flags.some((flag) => UNTRACKED_FLAG.test(flag) && !INCLUDE_FLAG.test(flag))) {
    return undefined;
  }
  // A macro can hold anything that a source can.
  if (job.flags.some((flag) => includedNames(flag.replace('=', ' '))?.length !== 0))
    return undefined;
  const includeFolders = job.flags.flatMap((flag) => INCLUDE_FLAG.exec(flag)?.[1] ?? []);
  try {
    const libraries = await Promise.all(job.libraries.map((path) => stat(path)));
    const hash = createHash('sha256').update(
      JSON.stringify([
        FORMAT,
        request,
        libraries.map(({ size, mtimeMs }) => [size, mtimeMs]),
        job.flags.some((flag) => DEBUG_FLAG.test(flag)) && cwd,
      ]),
    );
    return (await hashIncludes(hash, job, includeFolders)) ? hash.digest('hex') : undefined;
  } catch {
    // If a header that cannot be read matters, the compiler will say so.
    return undefined;
  }
}
