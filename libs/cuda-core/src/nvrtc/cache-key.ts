import { createHash } from 'node:crypto';
import { stat } from 'node:fs/promises';
import type { Job } from './compiler-main';
import { followIncludes, INCLUDE_FLAG, includedNames } from './includes';

/** Changes when entries of an older Warpline would be misread. */
const FORMAT = 3;

/** Flags that read or write files in ways that are not followed here. */
const UNTRACKED_FLAG = /^\s*--?(I|include|pre-include|(create-|use-)?pch|fdevice-time-trace|time)/;
/** Flags that put the working folder into the output. */
export const DEBUG_FLAG = /^\s*(-G|-lineinfo|--device-debug|--generate-line-info)/;

/** A digest of all that affects a job's output. Undefined when that cannot be known. */
export async function cacheKey(job: Job): Promise<string | undefined> {
  const { cwd, ...request } = job;
  if (job.flags.some((flag) => UNTRACKED_FLAG.test(flag) && !INCLUDE_FLAG.test(flag))) {
    return undefined;
  }
  // A macro can hold anything that a source can.
  if (job.flags.some((flag) => includedNames(flag.replace('=', ' '))?.length !== 0))
    return undefined;
  try {
    const libraries = await Promise.all(job.libraries.map((path) => stat(path)));
    const { found, texts, complete } = await followIncludes(job);
    if (!complete) return undefined;
    const hash = createHash('sha256').update(
      JSON.stringify([
        FORMAT,
        request,
        libraries.map(({ size, mtimeMs }) => [size, mtimeMs]),
        job.flags.some((flag) => DEBUG_FLAG.test(flag)) && cwd,
        // So a new header that hides another changes the key too.
        found,
      ]),
    );
    for (const text of texts.values()) hash.update(`${text.length}:`).update(text, 'latin1');
    return hash.digest('hex');
  } catch {
    // If a header that cannot be read matters, the compiler will say so.
    return undefined;
  }
}
