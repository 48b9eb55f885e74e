import { WarplineError } from '@warpline/cuda-core';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { defineSuite, type Suite } from '../case/suite';
import { builtInSuites } from '../suites';

/** A suite could not be found or loaded. */
export class SuiteError extends WarplineError<'UNKNOWN_SUITE' | 'INVALID_SUITE'> {
  /** The name or the file that was asked for. */
  readonly source: string;

  /** @internal */
  constructor(code: SuiteError['code'], source: string, message: string) {
    super(code, message);
    this.source = source;
  }
}

const builtIn = (source: string) => builtInSuites.find(({ name }) => name === source);

/** A built-in suite's name, or else the absolute path of a file. */
export function resolveSource(source: string): string {
  if (builtIn(source)) return source;
  if (!/[./]/.test(source)) {
    const names = builtInSuites.map(({ name }) => name).join(', ');
    const message = `There is no suite ${JSON.stringify(source)}. Name a file, or one of: ${names}`;
    throw new SuiteError('UNKNOWN_SUITE', source, message);
  }
  if (existsSync(source)) return resolve(source);
  throw new SuiteError('INVALID_SUITE', source, `There is no suite file ${source}`);
}

/** The suites among a module's exports. CommonJS adds a level of `default`, and TypeScript another. */
function suitesIn(exported: unknown, depth: number): Suite[] {
  if (typeof exported !== 'object' || exported === null) return [];
  if ('cases' in exported) return [exported as Suite];
  return depth === 0 ? [] : Object.values(exported).flatMap((each) => suitesIn(each, depth - 1));
}

/** The suites that a resolved source stands for. */
export async function loadSuites(source: string): Promise<Suite[]> {
  const known = builtIn(source);
  if (known) return [known];
  try {
    const suites = new Set(suitesIn(await import(pathToFileURL(source).href), 3));
    if (suites.size === 0) throw new Error('it exports nothing made by defineSuite');
    return [...suites].map(({ name, cases }) => defineSuite(name, cases));
  } catch (error) {
    const cause = error instanceof Error ? error.message : String(error);
    throw new SuiteError('INVALID_SUITE', source, `Cannot load a suite from ${source}: ${cause}`);
  }
}
