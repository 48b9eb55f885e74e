import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire, Module } from 'node:module';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { Script } from 'node:vm';
import { crc32 } from 'node:zlib';

// V8's bytecode for the modules that a command loads, kept from its last run. Node 20 has no such cache, and
// compiling is a quarter of the time to a first token. It is only a shortcut: no failure in here fails a command.

/** Where a module's code lies after the index, and a checksum of it and its source. V8 checks only the source's length. */
type Index = Record<string, [start: number, end: number, checksum: number] | undefined>;

interface Loadable extends Module {
  _compile(source: string, file: string, format?: string): unknown;
}

function cacheFolder(): string | undefined {
  const { WARPLINE_CACHE_DIR, XDG_CACHE_HOME = '', HOME } = process.env;
  if (WARPLINE_CACHE_DIR) return resolve(WARPLINE_CACHE_DIR, 'code');
  if (isAbsolute(XDG_CACHE_HOME)) return join(XDG_CACHE_HOME, 'warpline/code');
  return HOME ? resolve(HOME, '.cache/warpline/code') : undefined;
}

function read(path: string): [Index, code: Buffer] {
  try {
    const bytes = readFileSync(path);
    const end = bytes.indexOf('\n');
    return [{ ...(JSON.parse(bytes.toString('utf8', 0, end)) as Index) }, bytes.subarray(end + 1)];
  } catch {
    return [{}, Buffer.alloc(0)];
  }
}

/** Made at the end, so that it has the functions which V8 compiled only when they were called. */
function write(path: string, loaded: Map<string, [Script, source: string]>): void {
  const index: Index = {};
  let end = 0;
  const parts = Array.from(loaded, ([file, [script, source]]) => {
    const code = script.createCachedData();
    index[file] = [end, (end += code.length), crc32(code, crc32(source))];
    return code;
  });
  const draft = `${path}.${process.pid}`;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    try {
      writeFileSync(draft, Buffer.concat([Buffer.from(`${JSON.stringify(index)}\n`), ...parts]));
      renameSync(draft, path);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch {
    // The folder may be read-only or full.
  }
}

/** Loads CommonJS modules through the cache of this name from now on. */
export function useCodeCache(name: string): void {
  const folder = cacheFolder();
  if (!folder) return;
  const path = join(folder, name);
  const [index, code] = read(path);
  const loaded = new Map<string, [Script, string]>();
  let isStale = false;

  const compile = (source: string, filename: string) => {
    const [start, end, checksum] = index[filename] ?? [0, 0];
    const kept = code.subarray(start, end);
    const cachedData =
      kept.length > 0 && crc32(kept, crc32(source)) === checksum ? kept : undefined;
    const wrapped = `(function (exports, require, module, __filename, __dirname) {\n${source}\n})`;
    const script = new Script(wrapped, { filename, cachedData, lineOffset: -1 });
    isStale ||= !cachedData || script.cachedDataRejected === true;
    loaded.set(filename, [script, source]);
    return script.runInThisContext() as (...args: unknown[]) => unknown;
  };

  const prototype = Module.prototype as Loadable;
  const { _compile: byNode } = prototype;
  prototype._compile = function (source, file, format) {
    let run;
    try {
      // Only Node's own loader gives a module import().
      if (format !== 'module' && !/\bimport\([^)]/.test(source)) run = compile(source, file);
    } catch {
      // It is an ES module, or Node will say what is wrong with it.
    }
    if (!run) return byNode.call(this, source, file, format);
    const load = Object.assign((id: string) => this.require(id) as unknown, createRequire(file));
    return run.call(this.exports, this.exports, load, this, file, dirname(file));
  };
  process.on('exit', (status) => {
    if (isStale && status === 0) write(path, loaded);
  });
}
