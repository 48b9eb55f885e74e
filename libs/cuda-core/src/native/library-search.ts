import { basename, dirname, join } from 'node:path';
import { type LibraryAttempt, UnavailableError } from '../base/errors';
import { koffi } from './koffi';
import { entriesOf, namedPrefixes, toolkitRoots, usualPrefixes } from './toolkit-folders';

/** The CUDA releases whose libraries are asked for by name, newest first. */
const MAJOR_VERSIONS = [13, 12];

/** Something to load, or a place that turned out to hold nothing and why. */
export type Candidate = string | LibraryAttempt;

/** How to look for one native library. */
export interface LibrarySearch<Found> {
  /** What messages call it. */
  title: string;
  code: UnavailableError['code'];
  /** The environment variable that names the file, and overrides the search. */
  variable: string;
  candidates(): Iterable<Candidate>;
  /** Loads a candidate, or throws to pass it over. */
  open(name: string): Found;
  /** The likely cause and the fix, when nothing is found. */
  advice(): string;
}

/** A native library that was found. */
export interface LibraryInfo {
  /** The file that was loaded. */
  readonly path: string;
  /** Its version, such as `12.4`. */
  readonly version: string;
}

/** Turns a version as the driver gives it, such as 12040, into `12.4`. */
export function versionText(version: number): string {
  return `${Math.floor(version / 1000)}.${Math.floor((version % 1000) / 10)}`;
}

function reasonFor(error: unknown, name: string): string {
  const reason = (error as Error).message.replace(`${name}: `, '');
  return reason.startsWith('cannot open shared object file: No such file') ? 'not found' : reason;
}

/** Lists attempts on one line, with each reason given once. */
function describe(tried: readonly LibraryAttempt[]): string {
  const pathsFor = (reason: string): string[] =>
    tried.filter((attempt) => attempt.reason === reason).map(({ path }) => path);
  const reasons = [...new Set(tried.map(({ reason }) => reason))];
  return reasons.map((reason) => `${pathsFor(reason).join(', ')} (${reason})`).join('; ');
}

/** Opens the first candidate that will do, or throws an error that lists them all. */
export function findLibrary<Found>(search: LibrarySearch<Found>): Found {
  const { title, code, variable } = search;
  // A broken koffi is not a missing library, so it is left to report itself.
  koffi();
  const override = process.env[variable];
  const tried: LibraryAttempt[] = [];
  for (const candidate of override ? [override] : search.candidates()) {
    const path = typeof candidate === 'string' ? candidate : candidate.path;
    if (tried.some((attempt) => attempt.path === path)) continue;
    try {
      if (typeof candidate === 'string') return search.open(path);
      tried.push(candidate);
    } catch (error) {
      tried.push({ path, reason: reasonFor(error, path) });
    }
  }
  const advice = override
    ? `${variable} names that file: correct it or unset it.`
    : search.advice();
  const message = `${title} could not be loaded. Tried ${describe(tried)}.\n${advice}`;
  throw new UnavailableError(code, message, tried);
}

/**
 * Where a toolkit library such as `libnvrtc` may be, best first: the installations that the
 * environment names, then the dynamic loader's path, then the usual places.
 */
export function* toolkitCandidates(
  stem: string,
  newestMajor = Infinity,
  knownMajors = MAJOR_VERSIONS,
): Generator<Candidate> {
  function* under(prefix: string): Generator<Candidate> {
    const files = toolkitRoots(prefix)
      .flatMap((root) => [join(root, 'lib64'), join(root, 'lib')])
      .flatMap((folder) => entriesOf(folder, new RegExp(`^${stem}\\.so\\.\\d+$`)));
    if (files.length === 0) yield { path: prefix, reason: 'not found' };
    yield* files.map(ifUsable);
  }
  function ifUsable(path: string): Candidate {
    const major = Number(basename(path).split('.').pop());
    if (major > newestMajor) return { path, reason: `needs a CUDA ${major} driver` };
    return major < Math.min(...knownMajors) ? { path, reason: 'too old' } : path;
  }
  for (const prefix of namedPrefixes()) yield* under(prefix);
  const majors = knownMajors.filter((major) => major <= newestMajor);
  yield* majors.map((major) => `${stem}.so.${major}`);
  for (const prefix of usualPrefixes()) yield* under(prefix);
}

/** The file beside a library that it opens by name, which the dynamic loader may not find there. */
export function companionOf(libraryPath: string, name: string): string | undefined {
  return entriesOf(dirname(libraryPath), /^lib/).findLast((path) =>
    basename(path).startsWith(name),
  );
}
