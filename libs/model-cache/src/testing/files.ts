import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';

const MODELS = process.env.WARPLINE_MODELS ?? resolve(__dirname, '../../../../../shared/models');

/** Runs a suite on the public model files, or skips it and says why. */
export function describeWithModels(title: string, suite: () => void): void {
  if (existsSync(join(MODELS, 'expected.json'))) describe(title, suite);
  else it.skip(`${title}: no model files in ${MODELS}; set WARPLINE_MODELS`, () => undefined);
}

export function publicModel(name: string): string {
  return join(MODELS, name);
}

/** What the reference readers say of each public file's tensors. */
export function expectedTensors(): [file: string, tensors: any[]][] {
  return Object.entries(JSON.parse(readFileSync(publicModel('expected.json'), 'utf8')));
}

const folders: string[] = [];
afterAll(() => folders.forEach((folder) => rmSync(folder, { recursive: true, force: true })));

/** Writes files to a new folder, which goes when the test file ends. */
export function folderOf(files: Record<string, Uint8Array | string>): string {
  const folder = mkdtempSync(join(tmpdir(), 'warpline-models-'));
  folders.push(folder);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function fileOf(content: Uint8Array | string, name = 'model'): string {
  return join(folderOf({ [name]: content }), name);
}

/** How many of this process's descriptors are open on files in a folder. */
export function descriptorsIn(folder: string): number {
  return readdirSync('/proc/self/fd').filter((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`).startsWith(folder);
    } catch {
      return false; // The descriptor that listed the others.
    }
  }).length;
}

/** Matches an error by its code, and by text that its message must hold. */
export function refusal(code: string, text: string | RegExp = '', fields: object = {}) {
  const message =
    typeof text === 'string' ? expect.stringContaining(text) : expect.stringMatching(text);
  return expect.objectContaining({ code, message, ...fields });
}
