// Uses Warpline as it would be installed, outside the checkout.
// Usage: node tools/install-check/dist/main.js [NODE_BINARY...]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { checkCommand, installCommand } from './command';
import { checkLibraries, checkTypes, installTarballs } from './libraries';
import { Project } from './project';

const chosen = process.argv.slice(2).map((path) => resolve(path));
const nodes = chosen.length > 0 ? chosen : [process.execPath];
const scratch = mkdtempSync(join(tmpdir(), 'warpline-install-'));

try {
  const libraries = new Project(join(scratch, 'libraries'));
  installTarballs(libraries);
  checkTypes(libraries);
  console.log('ok: the tarballs install, and a consumer type-checks');

  const command = new Project(join(scratch, 'command'));
  installCommand(command);
  console.log('ok: the command installs from git');

  for (const node of nodes) {
    checkLibraries(libraries, node);
    checkCommand(libraries, node);
    checkCommand(command, node);
    console.log(`ok: both work on Node ${command.run(node, '--version').trim()}`);
  }
} finally {
  rmSync(scratch, { recursive: true });
}
