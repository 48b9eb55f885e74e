import { readFileSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';

/** The root of the checkout. */
export const checkout = resolve(__dirname, '../../..');

/** Something that users can import. */
export interface EntryPoint {
  /** Such as `@warpline/cuda-core/sim`. */
  readonly name: string;
  /** Its library's folder. */
  readonly folder: string;
  /** Its built declaration file. */
  readonly types: string;
  /** The file that it is built from. */
  readonly source: string;
}

interface Manifest {
  readonly name: string;
  readonly exports: Record<string, string | { readonly types: string }>;
}

/** Every entry point of every library, so that a new one cannot go unreported. */
export function entryPoints(): EntryPoint[] {
  return readdirSync(join(checkout, 'libs')).flatMap((library) => {
    const folder = join(checkout, 'libs', library);
    const manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as Manifest;
    return Object.entries(manifest.exports).flatMap(([path, target]) => {
      if (typeof target === 'string') return [];
      return {
        name: manifest.name + path.slice(1),
        folder,
        types: join(folder, target.types),
        source: join(folder, target.types.replace(/dist(.*)\.d\.ts$/, 'src$1.ts')),
      };
    });
  });
}
