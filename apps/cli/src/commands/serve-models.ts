import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { ArgumentError } from '@warpline/cuda-core';
import { downloadModel } from '@warpline/model-cache';
import { UsageError } from '../failure';
import { stageBars } from '../language-model';

const PART = /-(\d{5})-of-\d{5}(?=\.gguf$)/i;

const nameOf = (path: string) =>
  basename(resolve(path))
    .replace(PART, '')
    .replace(/\.(gguf|safetensors)$/i, '');

/** An `mmproj` file holds the part of a model that sees. */
const standsForModel = (name: string) =>
  /^(?!mmproj).*\.gguf$/i.test(name) && Number(PART.exec(name)?.[1] ?? 1) === 1;

/** The models in a folder, and in those that it holds. Hidden files are partial downloads. */
async function modelsIn(folder: string, depth = 3): Promise<string[]> {
  const names = (await readdir(folder)).filter((name) => !name.startsWith('.')).sort();
  const hasTensors = names.some((name) => name.endsWith('.safetensors'));
  if (hasTensors && existsSync(join(folder, 'config.json'))) return [folder];
  const found: string[] = [];
  for (const path of names.map((name) => join(folder, name))) {
    const isFolder = (await stat(path).catch(() => undefined))?.isDirectory();
    if (isFolder && depth > 1) found.push(...(await modelsIn(path, depth - 1)));
    else if (!isFolder && standsForModel(basename(path))) found.push(path);
  }
  return found;
}

/** The models that operands stand for, by their names. Those on the hub are downloaded now. */
export async function findModels(operands: readonly string[], signal: AbortSignal) {
  const models = new Map<string, string>();
  const add = (name: string, path: string) => {
    const other = models.get(name) ?? path;
    if (resolve(other) !== resolve(path))
      throw new UsageError(`${other} and ${path} would have the same name.`);
    models.set(name, path);
  };
  for (const operand of operands) {
    if (operand.startsWith('hf:')) {
      using bars = stageBars();
      const path = await downloadModel(operand, {
        signal,
        onProgress: (progress) => bars.update({ ...progress, stage: 'download' }),
      });
      add(operand.slice('hf:'.length), path);
      continue;
    }
    const paths = (await stat(operand)).isDirectory() ? await modelsIn(operand) : [operand];
    if (paths.length === 0)
      throw new ArgumentError('INVALID_ARGUMENT', `${operand} holds no model`, operand);
    for (const path of paths) add(nameOf(path), path);
  }
  return Object.fromEntries(models);
}
