import { stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MILLISECONDS = 200;

async function stampOf(paths: readonly string[]): Promise<string> {
  const found = await Promise.all(paths.map((path) => stat(path).catch(() => undefined)));
  return found.map((stats) => stats && [stats.ino, stats.size, stats.ctimeMs]).join();
}

/**
 * Builds, and builds again whenever a path changes, appears or goes, until the process is ended. It
 * polls, since events miss editors that save by renaming, and files that a container mounts.
 */
export async function rebuildOnChange(
  findPaths: () => Promise<string[]>,
  build: () => Promise<void>,
): Promise<never> {
  for (;;) {
    const paths = await findPaths();
    // Taken first, so that a change during the build starts another.
    const stamp = await stampOf(paths);
    await build();
    while ((await stampOf(paths)) === stamp) await sleep(POLL_MILLISECONDS);
  }
}
