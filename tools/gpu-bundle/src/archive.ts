import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';

/** What goes into an archive. */
export interface Contents {
  /** The folder that `paths` are relative to. */
  readonly from: string;
  /** Files and folders. */
  readonly paths: readonly string[];
  /** The folder, inside the archive, that they go under. */
  readonly under: string;
  /** Patterns of files to leave out. */
  readonly exclude?: readonly string[];
}

/** Writes a `.tar.xz` or `.tar.gz`. Unchanged files give unchanged bytes. */
export function writeArchive(file: string, { from, paths, under, exclude = [] }: Contents): void {
  const partial = `${file}.${process.pid}`;
  const options = [
    `--use-compress-program=${file.endsWith('.xz') ? `xz -T0 ${process.env['XZ_OPT'] ?? '-3'}` : 'gzip -n'}`,
    // The S keeps the targets of symbolic links as they are.
    `--transform=s,^,${under}/,S`,
    ...exclude.map((pattern) => `--exclude=${pattern}`),
    ...['--sort=name', '--mtime=@0', '--mode=u+w', '--directory', from],
    ...['--null', '--files-from=-'],
  ];
  execFileSync('tar', ['--create', '--file', partial, ...options], { input: paths.join('\0') });
  renameSync(partial, file);
}

/** Writes an archive that is slow to make, unless the one there was made for the same `key`. */
export function writeCachedArchive(file: string, key: string, contents: () => Contents): void {
  const keyFile = `${file}.key`;
  if (existsSync(file) && existsSync(keyFile) && readFileSync(keyFile, 'utf8') === key) return;
  writeArchive(file, contents());
  writeFileSync(keyFile, key);
}
