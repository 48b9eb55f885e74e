import { downloadModel, type Model, ModelFileError, openModel } from '@warpline/model-cache';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { folderOf } from '../model/describe';
import { checkOptions } from '../options';
import { folderVocabulary } from './folder-vocabulary';
import { ggufVocabulary } from './gguf-vocabulary';
import { Tokenizer } from './tokenizer';
import type { Vocabulary } from './vocabulary';

/** A model: a GGUF file, a Hugging Face folder, `hf:OWNER/REPO[:QUANT]`, or a GGUF file's bytes. */
export type ModelSource = string | URL | Uint8Array;

/** Options of {@link loadTokenizer}. */
export interface TokenizerOptions {
  /** The source of a Jinja chat template, to use in place of the model's. */
  readonly chatTemplate?: string;
  /** Stops the loading. */
  readonly signal?: AbortSignal;
}

/**
 * Loads only a model's tokenizer and chat template. It needs no GPU and reads no weights, so the
 * model may be of any architecture, or a folder with tokenizer.json alone.
 */
export async function loadTokenizer(
  source: ModelSource,
  options: TokenizerOptions = {},
): Promise<Tokenizer> {
  checkOptions(options, { chatTemplate: 'string', signal: 'signal' });
  const { chatTemplate, signal } = options;
  if (typeof source === 'string' && source.startsWith('hf:')) {
    source = await downloadModel(source, { weights: false, signal });
  }
  try {
    await using model = await openModel(source, { signal });
    return await tokenizerOf(model, chatTemplate);
  } catch (error) {
    if (!(error instanceof ModelFileError) || ArrayBuffer.isView(source)) throw error;
    const folder = typeof source === 'string' ? source : fileURLToPath(source);
    if (!existsSync(join(folder, 'tokenizer.json'))) throw error;
    return withTemplate(await folderVocabulary(folder), chatTemplate);
  }
}

/** The tokenizer of an open model. */
export async function tokenizerOf(model: Model, chatTemplate?: string): Promise<Tokenizer> {
  const folder = folderOf(model);
  const vocabulary =
    folder === undefined ? ggufVocabulary(model.metadata) : await folderVocabulary(folder);
  return withTemplate(vocabulary, chatTemplate);
}

function withTemplate(vocabulary: Vocabulary, template: string | undefined): Tokenizer {
  if (template === undefined) return new Tokenizer(vocabulary);
  return new Tokenizer({ ...vocabulary, templates: new Map([['default', template]]) });
}
