import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import type { Case } from './cases/case';
import type { Family } from './cases/families';

const EXTENSION = '.br';

/** What a GPU gave for a family's cases. */
export interface Fixture extends Family {
  backend: string;
  device: string;
  driverVersion: number;
  /** Each case's outputs, by its {@link fingerprint}. */
  outputs: Map<string, Uint8Array>;
}

/** A fixture's file is a line of JSON and then the outputs, end to end, all under Brotli. */
type Index = Omit<Fixture, 'outputs'> & { outputs: [fingerprint: string, bytes: number][] };

/**
 * Changes with whatever decides a case's outputs, so that a stale recording is never compared. A
 * whole kernel's PTX is left out: any build of its source must give the same outputs.
 */
export function fingerprint({ id, ptx, rowWise, shape, args }: Case): string {
  const hash = createHash('sha256').update(JSON.stringify([id, rowWise && ptx, shape]));
  for (const arg of args) hash.update(typeof arg === 'number' ? String(arg) : arg.data);
  return hash.digest('hex').slice(0, 10);
}

export function writeFixture(folder: string, fixture: Fixture): void {
  const outputs: Index['outputs'] = [...fixture.outputs].map(([key, { length }]) => [key, length]);
  const index = Buffer.from(`${JSON.stringify({ ...fixture, outputs })}\n`);
  const compressed = brotliCompressSync(Buffer.concat([index, ...fixture.outputs.values()]), {
    params: { [constants.BROTLI_PARAM_LGWIN]: constants.BROTLI_MAX_WINDOW_BITS },
  });
  writeFileSync(join(folder, fixture.name + EXTENSION), compressed);
}

export function readFixture(folder: string, name: string): Fixture {
  const bytes = brotliDecompressSync(readFileSync(join(folder, name + EXTENSION)));
  let start = bytes.indexOf('\n') + 1;
  const index = JSON.parse(bytes.toString('utf8', 0, start)) as Index;
  const outputs = index.outputs.map(
    ([key, length]) => [key, bytes.subarray(start, (start += length))] as const,
  );
  return { ...index, outputs: new Map(outputs) };
}

export const fixtureNames = (folder: string): string[] =>
  readdirSync(folder)
    .filter((file) => file.endsWith(EXTENSION))
    .map((file) => basename(file, EXTENSION));
