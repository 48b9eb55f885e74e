import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import * as estree from 'prettier/plugins/estree';
import * as typescript from 'prettier/plugins/typescript';
import { format } from 'prettier/standalone';
import { type Compiler, WORKSPACE } from './compiler';
import { BANNER, emitManifest, emitModule } from './emit';

const NOT_SOURCE = /^(\.|node_modules$|dist$|out-tsc$)/;

/** A generated file that is not as it should be. With no `text`, it should not exist. */
export interface StaleFile {
  path: string;
  text?: string;
}

/** Every folder named `kernels` at or below `root`. */
export function findKernelFolders(root: string): string[] {
  if (basename(root) === 'kernels') return [root];
  return readdirSync(root, { withFileTypes: true })
    .filter((entry) => entry.isDirectory() && !NOT_SOURCE.test(entry.name))
    .flatMap((entry) => findKernelFolders(join(root, entry.name)));
}

function moduleNames(folder: string): string[] {
  const sources = readdirSync(folder).filter((name) => name.endsWith('.cu'));
  const misnamed = sources.find((name) => !/^(?!index\.)[a-z](?:[-_]?[a-z\d])*\.cu$/i.test(name));
  if (misnamed) {
    throw new Error(`${join(folder, misnamed)} needs a name like grid-sync.cu, and not index.cu`);
  }
  return sources.map((name) => basename(name, '.cu')).sort();
}

/** Compiles a `kernels` folder, and compares the result with its `generated` folder. */
export async function findStaleFiles(folder: string, compiler: Compiler): Promise<StaleFile[]> {
  const output = join(folder, 'generated');
  const modules = moduleNames(folder);
  const wanted = new Map<string, string>();
  for (const module of modules) {
    const compiled = compiler.compile(join(folder, `${module}.cu`));
    if (compiled.warnings) console.warn(compiled.warnings);
    wanted.set(join(output, `${module}.ts`), emitModule(module, compiled));
  }
  if (modules.length > 0) wanted.set(join(output, 'index.ts'), emitManifest(modules));

  const present = new Map(
    (existsSync(output) ? readdirSync(output) : [])
      .filter((name) => name.endsWith('.ts'))
      .map((name) => [join(output, name), readFileSync(join(output, name), 'utf8')]),
  );
  const stale: StaleFile[] = [...present]
    .filter(([path, text]) => !wanted.has(path) && text.startsWith(BANNER))
    .map(([path]) => ({ path }));
  const style = JSON.parse(readFileSync(join(WORKSPACE, '.prettierrc'), 'utf8'));
  for (const [path, code] of wanted) {
    const text = await format(code, { ...style, filepath: path, plugins: [estree, typescript] });
    if (present.get(path) !== text) stale.push({ path, text });
  }
  return stale;
}

/** Writes or removes a stale file. */
export function refresh({ path, text }: StaleFile): void {
  if (text === undefined) return rmSync(path);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}
