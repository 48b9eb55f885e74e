import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';

export const root = resolve(__dirname, '../../../..');

const ROOT_FILES = [
  ...['.gitignore', 'eslint.config.mjs', 'jest.preset.js', 'nx.json', 'tsconfig.base.json'],
  ...['package.json', 'package-lock.json', 'tools/workspace/machine-fingerprint.js'],
];

/** An empty folder with ways to fill it and to run a script in it. */
export function scratchFolder() {
  const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'warpline-workspace-')));
  // The Nx that runs these tests must not pass its own state on to the one under test.
  const inherited = Object.entries(process.env).filter(([name]) => !/^NX_|_COLOR$/.test(name));
  return {
    folder,
    write(path, text) {
      fs.mkdirSync(dirname(join(folder, path)), { recursive: true });
      fs.writeFileSync(join(folder, path), text);
    },
    node(script, args = [], variables = {}) {
      const env = { ...Object.fromEntries(inherited), NX_ISOLATE_PLUGINS: 'false', ...variables };
      const options = { cwd: folder, env, encoding: 'utf8' } as const;
      return spawnSync(process.execPath, [resolve(root, script), ...args], options);
    },
    remove: () => fs.rmSync(folder, { recursive: true }),
  };
}

/** The real workspace's configuration around the given projects, each with one empty source. */
export function scratchWorkspace(projects) {
  const scratch = scratchFolder();
  const copy = (path) => scratch.write(path, fs.readFileSync(join(root, path)));
  ROOT_FILES.forEach(copy);
  for (const project of projects) {
    for (const file of ['package.json', 'jest.config.js', 'tsconfig.json', 'tsconfig.lib.json']) {
      copy(`${project}/${file}`);
    }
    scratch.write(`${project}/src/index.ts`, 'export {};\n');
  }
  // The real packages, except that the workspace's own lead to the projects here.
  const modules = join(scratch.folder, 'node_modules');
  fs.mkdirSync(join(modules, '@warpline'), { recursive: true });
  for (const name of fs.readdirSync(join(root, 'node_modules'))) {
    if (!/^(@warpline|\.cache)$/.test(name))
      fs.symlinkSync(join(root, 'node_modules', name), join(modules, name));
  }
  for (const project of projects) {
    fs.symlinkSync(join(scratch.folder, project), join(modules, '@warpline', basename(project)));
  }
  const nx = (args, variables = {}) =>
    scratch.node(require.resolve('nx/bin/nx.js'), args, variables);
  return { ...scratch, nx };
}
