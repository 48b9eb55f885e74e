import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { parseArgs } from 'node:util';
import { findHeaders } from './find-headers';
import { generate } from './generate';

/** Usage: `node tools/bindgen/dist/main.js [--check] [--include DIR] [--output DIR]`. */
async function main(): Promise<void> {
  const generated = join(__dirname, '../../../libs/cuda-core/src/driver/generated');
  const { check, include, output } = parseArgs({
    options: {
      check: { type: 'boolean', default: false },
      include: { type: 'string', default: findHeaders() },
      output: { type: 'string', default: generated },
    },
  }).values;
  if (!include || !existsSync(join(include, 'cuda.h'))) {
    throw new Error("CUDA 13.0's cuda.h was not found. Name its folder with --include.");
  }
  for (const [path, text] of await generate(include, output)) {
    if (existsSync(path) && readFileSync(path, 'utf8') === text) continue;
    if (check) {
      console.error(`${relative('.', path)} is stale. Run the generator without --check.`);
      process.exitCode = 1;
    } else {
      mkdirSync(output, { recursive: true });
      writeFileSync(path, text);
      console.log(`Wrote ${relative('.', path)}`);
    }
  }
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
