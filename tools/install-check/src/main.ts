// Uses Warpline as it would be installed, outside the checkout.
// Usage: node tools/install-check/dist/main.js [NODE_BINARY...]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { checkCommand, installCommand } from './command';
import { checkCoreAlone, checkLibraries, checkTypes, makeTarballs } from './libraries';
import { Project } from './project';

const chosen = process.argv.slice(2).map((path) => resolve(path));
const nodes = chosen.length > 0 ? chosen : [process.execPath];
const scratch = mkdtempSync(join(tmpdir(), 'warpline-install-'));

try {
  const libraries = new Project(join(scratch, 'libraries'));
  const tarballs = makeTarballs(libraries);
  libraries.install('@types/node@20', ...tarballs);
  checkTypes(libraries);
  console.log('ok: the tarballs install, and a consumer type-checks');

  checkCoreAlone(new Project(join(scratch, 'core')), tarballs);
  console.log('ok: cuda-core installs alone');

  for (const node of nodes) {
    checkLibraries(libraries, node);
    checkCommand(libraries, node);
    console.log(`ok: they work on Node ${libraries.run(node, '--version').trim()}`);
  }

  // The same files, laid out another way. One Node shows whether they are all there.
  const command = new Project(join(scratch, 'command'));
  installCommand(command);
  checkCommand(command, nodes[nodes.length - 1]);
  console.log('ok: the command installs from git, and works');
} finally {
  rmSync(scratch, { recursive: true });
}
