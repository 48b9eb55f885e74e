import { relative, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { Compiler, WORKSPACE } from './compiler';
import { findKernelFolders, findStaleFiles, refresh } from './generate';

/** Usage: `node tools/kernelgen/dist/main.js [--check] [FOLDER...]`. */
async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    options: { check: { type: 'boolean', default: false } },
    allowPositionals: true,
  });
  const roots = positionals.length > 0 ? positionals.map((path) => resolve(path)) : [WORKSPACE];
  const folders = roots.flatMap(findKernelFolders);
  if (folders.length === 0) throw new Error(`There is no kernels folder in ${roots.join(' or ')}`);
  using compiler = new Compiler();
  for (const folder of folders) {
    for (const file of await findStaleFiles(folder, compiler)) {
      const path = relative('.', file.path);
      if (values.check) {
        console.error(`${path} is stale. Run the generator without --check.`);
        process.exitCode = 1;
      } else {
        refresh(file);
        console.log(`${file.text === undefined ? 'Removed' : 'Wrote'} ${path}`);
      }
    }
  }
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
