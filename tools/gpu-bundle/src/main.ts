// Writes .gpu-bundle/. Usage: node tools/gpu-bundle/dist/main.js [EXTRA_FILE_OR_FOLDER...]
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { writeArchive, writeCachedArchive } from './archive';
import { checkoutPaths, modulePaths } from './contents';

const root = resolve(__dirname, '../../..');
const bundle = join(root, '.gpu-bundle');

/** Archives what lies outside the checkout: the models, and the files asked for, under `extra/`. */
function writeData(extras: readonly string[]): void {
  const staging = fs.mkdtempSync(join(tmpdir(), 'warpline-data-'));
  const copy = (from: string, to: string) => {
    const target = join(staging, to);
    if (fs.statSync(from).isDirectory()) {
      for (const name of fs.readdirSync(from)) copy(join(from, name), join(to, name));
    } else {
      // Not cpSync, which would copy a folder's lack of write permission too.
      fs.mkdirSync(dirname(target), { recursive: true });
      fs.copyFileSync(from, target);
    }
  };
  try {
    const models = process.env.WARPLINE_MODELS ?? join(root, '../shared/models');
    if (fs.existsSync(models)) copy(models, 'models');
    else console.warn(`There are no models at ${models}: the tests that read them will skip.`);
    for (const extra of extras) copy(extra, join('warpline/extra', basename(extra)));
    writeArchive(join(bundle, 'data.tar.gz'), { from: staging, paths: ['.'], under: '.' });
  } finally {
    fs.rmSync(staging, { recursive: true });
  }
}

fs.mkdirSync(bundle, { recursive: true });

writeCachedArchive(join(bundle, 'node.tar.xz'), `${process.version} ${process.arch}`, () => ({
  from: dirname(process.execPath),
  paths: [basename(process.execPath)],
  under: '.',
}));

const lockfile = fs.readFileSync(join(root, 'package-lock.json'));
const lockfileHash = createHash('sha256').update(lockfile).digest('hex');
writeCachedArchive(join(bundle, 'modules.tar.xz'), lockfileHash, () => ({
  from: root,
  paths: modulePaths(root),
  under: 'warpline',
  exclude: ['*.map', '*.md', 'typescript/lib/*/*.json'],
}));

writeArchive(join(bundle, 'checkout.tar.gz'), {
  from: root,
  paths: checkoutPaths(root),
  under: 'warpline',
  exclude: ['*.tsbuildinfo'],
});
writeData(process.argv.slice(2));
fs.copyFileSync(join(__dirname, '../run.sh'), join(bundle, 'run.sh'));

const sizes = fs.readdirSync(bundle).map((name) => fs.statSync(join(bundle, name)).size);
const mebibytes = sizes.reduce((sum, size) => sum + size) / 2 ** 20;
console.log(`Wrote ${bundle} (${mebibytes.toFixed(1)} MiB). Copy it over and run its run.sh.`);
