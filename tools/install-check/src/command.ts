import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { type Project, WEIGHTS, checkout } from './project';

/** Installs the checkout's latest commit. Uncommitted changes are not part of it. */
export function installCommand(project: Project): void {
  const commit = project.run('git', '-C', checkout, 'rev-parse', 'HEAD').trim();
  project.install(`git+${pathToFileURL(checkout).href}#${commit}`);
}

/** Runs the installed command with the given Node. */
export function checkCommand(project: Project, node: string): void {
  const warpline = <Report>(...args: string[]) =>
    JSON.parse(project.run(node, 'node_modules/.bin/warpline', ...args, '--json')) as Report;

  assert.equal(warpline<{ verified: boolean }>('demo').verified, true);

  const { tensors } = warpline<{ tensors: { sha256: string }[] }>(
    ...['load', 'model.safetensors', '--backend', 'sim', '--verify', '--sha256'],
  );
  assert.equal(tensors[0].sha256, createHash('sha256').update(WEIGHTS).digest('hex'));

  const models = process.env['WARPLINE_MODELS'] ?? join(checkout, '../shared/models');
  const model = [resolve(models, 'stories260K.gguf'), '--backend', 'sim'];
  const turn = ['--prompt', 'Once upon a time,', '--tokens', '2', '--temperature', '0'];
  assert.equal(warpline<{ text: string }>('generate', ...model, ...turn).text, ' there was');
  const answers = project.run(node, 'served.mjs', ...model, '--chat-template', 'story.jinja');
  assert.deepEqual(JSON.parse(answers), ['there was', '1']);

  // The runner's child processes must be found from where it is installed.
  const suite = ['conformance', '--backend', 'sim', '--suite', 'toolchain'];
  const { passed, failed } = warpline<{ passed: number; failed: number }>(...suite);
  assert.ok(passed > 0 && failed === 0, `conformance: ${passed} passed, ${failed} failed`);

  // Without this, every Node after the first would be spared running NVRTC.
  rmSync(join(project.folder, '.cache'), { recursive: true, force: true });
  const { output } = warpline<{ output: string }>('compile', 'twice.cu');
  assert.match(readFileSync(output, 'utf8'), /\.entry twice\(/);
}
