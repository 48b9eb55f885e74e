import { spawnSync } from 'node:child_process';
import { cpSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

/** The root of the checkout under test. */
export const checkout = resolve(__dirname, '../../..');

/** The environment without what npm and Nx add, which could lead back into the checkout. */
const environment = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(NX_|NODE_PATH$|INIT_CWD$|npm_(?!config_)|npm_config_local_prefix$)/.test(name),
  ),
);

/** A user's project: a folder with a package.json, the consumer programs and a small model. */
export class Project {
  constructor(readonly folder: string) {
    cpSync(join(__dirname, '../consumers'), folder, { recursive: true });
    writeFileSync(join(folder, 'package.json'), '{ "private": true }\n');
    writeFileSync(join(folder, 'model.safetensors'), smallModel());
  }

  /** Runs a program in the project and gives its output. Throws if it fails. */
  run(program: string, ...args: string[]): string {
    const { status, stdout, stderr, error } = spawnSync(program, args, {
      cwd: this.folder,
      env: { ...environment, XDG_CACHE_HOME: join(this.folder, '.cache') },
      encoding: 'utf8',
      timeout: 600_000,
    });
    if (status === 0) return stdout;
    throw error ?? new Error(`${program} ${args.join(' ')} failed:\n${stdout}${stderr}`);
  }

  /** Adds dependencies. */
  install(...packages: string[]): void {
    this.run('npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...packages);
  }
}

/** The values of the one tensor in each project's model. */
export const WEIGHTS = Float32Array.of(1.5, -2, 3.25, 4);

function smallModel(): Buffer {
  const weights = { dtype: 'F32', shape: [WEIGHTS.length], data_offsets: [0, WEIGHTS.byteLength] };
  const header = Buffer.from(JSON.stringify({ weights }));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(header.length));
  return Buffer.concat([length, header, Buffer.from(WEIGHTS.buffer)]);
}
