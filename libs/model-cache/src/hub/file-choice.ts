import { posix } from 'node:path';
import { HubError, listed, quote } from '../errors';
import { wholeName } from '../sources/part-names';

/** What a folder's weights need beside them to be run. */
export const COMPANIONS = [
  'config.json',
  'generation_config.json',
  'tokenizer.json',
  'tokenizer_config.json',
  'special_tokens_map.json',
  'chat_template.jinja',
  'chat_template.json',
];

export const INDEX = 'model.safetensors.index.json';
const WHOLE = 'model.safetensors';

/** What llama.cpp takes when none is named. */
const DEFAULT_QUANT = 'Q4_K_M';

/** The parts of each model among some paths, by its name. */
function modelsAmong(paths: readonly string[]): Map<string, string[]> {
  const models = new Map<string, string[]>();
  for (const path of paths.toSorted()) {
    const name = wholeName(path);
    models.set(name, [...(models.get(name) ?? []), path]);
  }
  return models;
}

/** Vision projectors and importance matrices are GGUF files too, but are not the model. */
export function ggufPaths(paths: readonly string[]): string[] {
  return paths.filter((path) => /\.gguf$/i.test(path) && !/mmproj|imatrix\.gguf$/i.test(path));
}

/** The parts of the GGUF model that a quantisation or a file's name picks. */
export function chooseGguf(repository: string, paths: string[], quant?: string): string[] {
  const models = modelsAmong(ggufPaths(paths));
  const names = [...models.keys()];
  const wanted = (quant ?? DEFAULT_QUANT).toLowerCase();
  const tagged = new RegExp(`(?:^|[-._/])${wanted.replaceAll('.', '\\.')}[-./]`, 'i');
  const named = (part: (name: string) => string) =>
    names.filter((name) => part(name).toLowerCase() === wholeName(wanted));
  const exact = [named(String), named(posix.basename)].find(({ length }) => length > 0);
  let matches = exact ?? names.filter((name) => tagged.test(name));
  if (!quant && matches.length === 0) matches = names;
  if (matches.length === 1) return models.get(matches[0]) as string[];
  if (matches.length > 1) {
    const problem = `has ${matches.length} such models: ${listed(matches)}. Name a quantisation or a file after a colon`;
    throw new HubError('HUB_AMBIGUOUS', repository, problem, { candidates: matches });
  }
  const others = names.length > 0 ? `It has ${listed(names)}` : 'It has no GGUF model';
  const problem = `has no ${quote(String(quant))}. ${others}`;
  throw new HubError('HUB_NOT_FOUND', repository, problem, { candidates: names });
}

/** The safetensors files at the top of a repository. */
export function safetensorsPaths(paths: readonly string[]): string[] {
  return paths.filter((path) => /^[^/]+\.safetensors$/.test(path));
}

/** The parts of the safetensors model, for a repository with no index to say which they are. */
export function chooseSafetensors(repository: string, paths: string[]): string[] {
  if (paths.includes(WHOLE)) return [WHOLE];
  const models = modelsAmong(safetensorsPaths(paths));
  if (models.size === 1) return [...models.values()][0];
  const ambiguous = (found: string, candidates: string[]) => {
    const problem = `has ${found}: ${listed(candidates)}. Download one, and open it by its path`;
    return new HubError('HUB_AMBIGUOUS', repository, problem, { candidates });
  };
  if (models.size > 1) throw ambiguous(`${models.size} models`, [...models.keys()]);
  const below = new Set(paths.filter((path) => path.endsWith('.safetensors')).map(posix.dirname));
  if (below.size > 0) throw ambiguous('models only in sub-folders', [...below].sort());
  throw new HubError('HUB_NOT_FOUND', repository, 'has no GGUF or safetensors model');
}
