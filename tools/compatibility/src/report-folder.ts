import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** The text of each report, by its file's name. */
export type Reports = ReadonlyMap<string, string>;

/** Makes the folder hold these reports and nothing else. */
export function writeReports(folder: string, reports: Reports): void {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  for (const [name, text] of reports) writeFileSync(join(folder, name), text);
}

/** A diff from the folder to the reports. It is empty when they agree. */
export function differences(folder: string, reports: Reports): string {
  const fresh = mkdtempSync(join(tmpdir(), 'warpline-reports-'));
  try {
    writeReports(fresh, reports);
    const args = ['diff', '--no-index', '--exit-code', '--ignore-cr-at-eol', '--', folder, fresh];
    const { status, stdout, stderr, error } = spawnSync('git', args, { encoding: 'utf8' });
    if (status === 0 || (status === 1 && stdout)) return stdout;
    throw error ?? new Error(`git diff failed: ${stderr}`);
  } finally {
    rmSync(fresh, { recursive: true });
  }
}
