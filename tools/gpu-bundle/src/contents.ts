import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

interface Manifest {
  readonly dependencies?: Record<string, string>;
  readonly devDependencies?: Record<string, string>;
  readonly nx?: { readonly tags?: readonly string[] };
}

/** Packages that serve only to build, lint and document, which is done before bundling. */
const BUILD_ONLY = /^(nx|@nx\/.*|.*eslint.*|globals|typedoc|esbuild|@warpline\/.*)$/;

function manifestOf(folder: string): Manifest {
  return JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as Manifest;
}

/** The checkout's files that git does not ignore, committed or not. */
function sourceFiles(root: string): string[] {
  const args = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  const files = execFileSync('git', args, { cwd: root, encoding: 'utf8' }).split('\0');
  return files.filter((file) => file && existsSync(join(root, file)));
}

/** Splits the projects into those that travel and those that need Nx, npm or git to run. */
function projects(root: string): { bundled: string[]; left: string[] } {
  const all = sourceFiles(root)
    .filter((file) => /^(libs|apps|tools)\/[^/]+\/package\.json$/.test(file))
    .map((file) => dirname(file));
  const left = all.filter((dir) => manifestOf(join(root, dir)).nx?.tags?.includes('checkout-only'));
  return { bundled: all.filter((dir) => !left.includes(dir)), left };
}

/** The sources, the tests, the build, and the links by which projects import each other. */
export function checkoutPaths(root: string): string[] {
  const { bundled, left } = projects(root);
  return [
    ...sourceFiles(root).filter((file) => !left.some((dir) => file.startsWith(`${dir}/`))),
    ...bundled.map((dir) => `${dir}/dist`).filter((dist) => existsSync(join(root, dist))),
    'node_modules/@warpline',
  ];
}

/** The installed packages that jest and the bundled projects need, with all that they need. */
export function modulePaths(root: string): string[] {
  const names = ['.', ...projects(root).bundled]
    .map((dir) => manifestOf(join(root, dir)))
    .flatMap((manifest) => Object.keys({ ...manifest.dependencies, ...manifest.devDependencies }))
    .filter((name) => !BUILD_ONLY.test(name));
  const direct = [...new Set(names)].flatMap((name) =>
    [':root', '.workspace'].map((owner) => `${owner} > [name="${name}"]`),
  );
  const selector = direct.flatMap((seed) => [seed, `${seed} *`]);
  const found = execFileSync('npm', ['query', selector.join(', ')], {
    cwd: root,
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  const packages = JSON.parse(found) as { location: string }[];
  const locations = packages.map(({ location }) => location).sort();
  return locations.filter((path) => !locations.some((outer) => path.startsWith(`${outer}/`)));
}
