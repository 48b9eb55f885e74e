import { execFile } from 'node:child_process';
import { devNull } from 'node:os';
import { promisify } from 'node:util';
import type { Case } from './cases/case';

/** Has `ptxas` check each case, which needs no GPU. Returns its complaints. */
export async function assemble(cases: readonly Case[]): Promise<string[]> {
  const complaints: string[] = [];
  const idsByModule = new Map(cases.map(({ ptx, id }) => [ptx, id]));
  for (const [ptx, id] of idsByModule) {
    const running = promisify(execFile)('ptxas', ['-arch=sm_90a', '-o', devNull, '-']);
    running.child.stdin?.end(ptx);
    await running.catch((error: Error) => complaints.push(`${id}: ${error.message}`));
  }
  return complaints;
}
