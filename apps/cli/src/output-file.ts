import { randomUUID } from 'node:crypto';
import { renameSync, rmSync, type Stats } from 'node:fs';
import { access, constants, open, readlink, realpath, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { ArgumentError } from '@warpline/cuda-core';

/** A file to write. */
export interface OutputFile {
  readonly path: string;
  readonly content: string | Uint8Array | AsyncIterable<Uint8Array>;
}

/** The file that a path leads to, and the one that is there now. */
interface Destination {
  readonly file: string;
  readonly existing: Stats | undefined;
}

const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Gives nothing for a pipe, a device or an inherited descriptor, which cannot be replaced. */
async function destinationOf(path: string): Promise<Destination | undefined> {
  const existing = await stat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    return undefined;
  });
  if (existing?.isDirectory()) {
    throw new ArgumentError('INVALID_ARGUMENT', `The output ${path} is a folder`, path);
  }
  if (existing) {
    await access(path, constants.W_OK);
    if (!existing.isFile() || /^\/(dev\/(std|fd\/)|proc\/)/.test(resolve(path))) return undefined;
  } else {
    const link = await readlink(path).catch(() => undefined);
    if (link) return destinationOf(resolve(await realpath(dirname(path)), link));
  }
  const file = existing ? await realpath(path) : path;
  await access(dirname(file), constants.W_OK);
  return { file, existing };
}

/** Refuses a path that {@link writeOutputs} would, so that it is known before the work is done. */
export async function assertWritable(path: string): Promise<void> {
  await destinationOf(path);
}

async function writeDraft(path: string, { content }: OutputFile, existing: Stats | undefined) {
  await using draft = await open(path, 'wx', existing?.mode);
  if (existing) {
    // Only root may give a file away.
    await draft.chown(existing.uid, existing.gid).catch(() => undefined);
    await draft.chmod(existing.mode);
  }
  await writeFile(draft, content);
  await draft.sync();
}

/**
 * Writes files so that each is always whole, old or new. All are drafted beside their places before
 * any is renamed into place, so a failure or a signal meanwhile changes none of them.
 */
export async function writeOutputs(outputs: readonly OutputFile[]): Promise<void> {
  const drafts = new Map<string, string>();
  const cleanUp = () => {
    for (const signal of ENDING_SIGNALS) process.off(signal, end);
    for (const draft of drafts.keys()) rmSync(draft, { force: true });
  };
  const end = (signal: NodeJS.Signals) => {
    cleanUp();
    process.kill(process.pid, signal);
  };
  for (const signal of ENDING_SIGNALS) process.on(signal, end);
  try {
    for (const output of outputs) {
      const destination = await destinationOf(output.path);
      if (destination) {
        const draft = join(dirname(destination.file), `.warpline-${randomUUID()}`);
        drafts.set(draft, destination.file);
        await writeDraft(draft, output, destination.existing);
      } else await writeFile(output.path, output.content);
    }
    for (const [draft, file] of drafts) renameSync(draft, file);
  } finally {
    cleanUp();
  }
}
