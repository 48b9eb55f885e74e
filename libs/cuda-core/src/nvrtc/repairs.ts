import { readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Job } from './compiler-main';
import { fromBytes, sourceBytes } from './options';
import { includeFoldersOf, within } from './includes';
import { headerDeclaring, standardHeaders } from './standard-headers';

// Each repair answers an error of NVRTC's, so none can change a program that compiles without it,
// such as one with a `uint64_t` or a `stdint.h` of its own.

const INCLUDE = /^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]*)"|<([^>\n]*)>)/gm;

/** The header that a log says is missing. */
export function missingHeader(log: string): string | undefined {
  return /(?:cannot|could not) open source file "(.*?)"/.exec(log)?.[1];
}

function addStandardHeaders(job: Job, log: string): Job | undefined {
  const given = new Set(job.headers.map(([name]) => name));
  const added = standardHeaders().filter(([name]) => !given.has(name));
  if (!added.some(([name]) => name === missingHeader(log))) return undefined;
  return { ...job, headers: [...job.headers, ...added] };
}

/** Includes the headers of names such as `uint8_t`, which nvcc has without being asked. */
function addIncludes(job: Job, log: string): Job | undefined {
  const names = [...log.matchAll(/identifier "(\w+)" is undefined/g)].map(([, name]) => name);
  const lines = [...new Set(names.flatMap((name) => headerDeclaring(name) ?? []))]
    .map((header) => `#include <${header}>\n#line 1\n`)
    .filter((line) => !job.source.includes(line));
  return lines.length > 0 ? { ...job, source: lines.join('') + job.source } : undefined;
}

/**
 * NVRTC stumbles on a byte-order mark in a header that it reads itself, so the program's headers are
 * handed to it in memory. It knows those only by what `#include` says, so each becomes a whole path.
 */
function readHeaders(job: Job, log: string): Job | undefined {
  if (!/\(1\): error: unrecognized token/.test(log)) return undefined;
  const given = new Set(job.headers.map(([name]) => name));
  const folders = includeFoldersOf(job.flags);
  const read = new Map<string, string>();
  const redirect = (includer: string, text: string): string =>
    text.replace(INCLUDE, (whole, directive: string, quoted?: string, angled = '') => {
      const name = fromBytes(quoted ?? angled);
      const path = [...(quoted ? [dirname(includer)] : []), ...folders]
        .map((folder) => within(job.cwd, within(folder, name)))
        .find((candidate) => statSync(candidate, { throwIfNoEntry: false })?.isFile());
      if (!path || given.has(name)) return whole;
      const file = realpathSync.native(path);
      if (!read.has(file)) {
        read.set(file, '');
        read.set(file, redirect(path, sourceBytes(file, readFileSync(file))));
      }
      return `${directive}"${sourceBytes('A path', file)}"`;
    });
  const source = redirect(job.fileName, job.source);
  const headers = job.headers.map(([name, text]): [string, string] => [name, redirect(name, text)]);
  return read.size > 0 ? { ...job, source, headers: [...headers, ...read] } : undefined;
}

/** Older releases of `cuda.h`, which has `CUtensorMap`, do not hide the driver's functions from NVRTC. */
function allowHostDeclarations(job: Job, log: string): Job | undefined {
  const flag = '-default-device';
  const needed = /\bcuda\.h\(\d+\): error: .*host function/.test(log) && !job.flags.includes(flag);
  return needed ? { ...job, flags: [...job.flags, flag] } : undefined;
}

/** A job that gets past an error which is NVRTC's shortcoming and not the source's, if there is one. */
export function repaired(job: Job, log: string): Job | undefined {
  return (
    readHeaders(job, log) ??
    addStandardHeaders(job, log) ??
    allowHostDeclarations(job, log) ??
    addIncludes(job, log)
  );
}
