import assert from 'node:assert/strict';
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Project, WEIGHTS, checkout } from './project';

interface Tarball {
  readonly name: string;
  readonly filename: string;
  readonly files: readonly { readonly path: string }[];
}

const libraries = readdirSync(join(checkout, 'libs'));

function checkContents({ name, files }: Tarball): void {
  const paths = new Set(files.map(({ path }) => path));
  const companions = [...paths]
    .filter((path) => path.startsWith('dist/') && path.endsWith('.js'))
    .flatMap((path) => [`${path}.map`, path.replace(/js$/, 'd.ts')]);
  const needed = ['README.md', 'LICENSE', ...companions];
  const missing = needed.filter((path) => !paths.has(path));
  assert.deepEqual(missing, [], `${name} is packed without ${missing.join(', ')}`);
  const stray = [...paths].filter((path) => /\.spec\.|\/testing\/|\.tsbuildinfo$/.test(path));
  assert.deepEqual(stray, [], `${name} is packed with ${stray.join(', ')}`);
}

/** Makes the tarballs as the README says to, looks over each, and gives their paths. */
export function makeTarballs(project: Project): string[] {
  const packing = ['run', '--silent', '--prefix', checkout, 'tarballs', '--', '--json'];
  const tarballs = JSON.parse(project.run('npm', ...packing)) as Tarball[];
  tarballs.forEach(checkContents);
  return tarballs.map(({ filename }) => join(checkout, 'tarballs', filename));
}

/** Installs only cuda-core, which must work, and bring nothing of the libraries above it. */
export function checkCoreAlone(project: Project, tarballs: readonly string[]): void {
  project.install(...tarballs.filter((path) => /warpline-(cuda-core|ptx)-[^/]+$/.test(path)));
  const paths = project.run('npm', 'ls', '--all', '--parseable').trim().split('\n').slice(1);
  // koffi's binary for this platform is a package of its own.
  const names = paths
    .map((path) => path.replace(/.*node_modules./, ''))
    .filter((name) => !name.startsWith('@koromix/'));
  assert.deepEqual(names.sort(), ['@warpline/cuda-core', '@warpline/ptx', 'koffi']);
  checkCompiling(project, process.execPath);
}

function checkCompiling(project: Project, node: string): void {
  assert.deepEqual(JSON.parse(project.run(node, 'compiled.mjs', '1.5', '-2')), [3, -4]);
}

/** Every public entry point, such as `@warpline/cuda-core/sim`. */
function entryPoints(): string[] {
  return libraries.flatMap((library) => {
    const manifest = readFileSync(join(checkout, 'libs', library, 'package.json'), 'utf8');
    const { name, exports } = JSON.parse(manifest) as { name: string; exports: object };
    const paths = Object.keys(exports).filter((path) => path !== './package.json');
    return paths.map((path) => name + path.slice(1));
  });
}

/** Type-checks a consumer, and with it every declaration file that the entry points reach. */
export function checkTypes(project: Project): void {
  const tsc = require.resolve('typescript/bin/tsc');
  const options = ['--strict', '--module', 'node20', '--target', 'es2022', '--types', 'node'];
  const imports = entryPoints().map((name) => `import '${name}';\n`);
  writeFileSync(join(project.folder, 'everything.cts'), imports.join(''));
  project.run(process.execPath, tsc, ...options, 'typed.mts', 'everything.cts');
}

/** Runs the consumers with the given Node. */
export function checkLibraries(project: Project, node: string): void {
  project.run(node, 'entry-points.mjs', ...entryPoints());
  for (const consumer of ['required.cjs', 'typed.mjs']) {
    assert.deepEqual(JSON.parse(project.run(node, consumer)), [...WEIGHTS], consumer);
  }
  checkCompiling(project, node);
}
