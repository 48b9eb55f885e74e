import type { Metadata } from '@warpline/model-cache';
import { malformed, unsupported } from '../errors';
import { Settings } from '../model/settings';
import { stringAt } from './string-table';
import type { Vocabulary } from './vocabulary';
import { PRESETS } from './word-patterns';

/** Reads the vocabulary in a GGUF file. */
export function ggufVocabulary(metadata: Metadata): Vocabulary {
  const keys = Settings.ofGguf(metadata, 'tokenizer.ggml.');
  const type = keys.string('model');
  if (type !== 'llama' && type !== 'gpt2') {
    throw unsupported('tokenizer', type, ['llama (SentencePiece)', 'gpt2 (byte-level BPE)']);
  }
  for (const flag of ['add_eos_token', 'add_sep_token', 'remove_extra_whitespaces']) {
    keys.allow(flag, false);
  }
  for (const flag of ['lowercase', 'strip_accents']) keys.allow(`normalizer.${flag}`, false);
  for (const key of ['precompiled_charsmap', 'suppress_tokens']) keys.allow(key);

  const names = metadata.utf8(keys.name('tokens'));
  const size = names.starts.length;
  const forEachToken = (key: string) => {
    const values = metadata.numbers(keys.name(key));
    if (values.length === size) return values;
    throw malformed(`${keys.name(key)} has ${values.length} values for ${size} tokens`);
  };
  const isSentencePiece = type === 'llama';
  const idOf = (role: string, usual?: number) => {
    const id = keys.get(`${role}_token_id`) ?? (isSentencePiece ? usual : undefined);
    // Converters write -1, as a signed or an unsigned number, for a token that there is none of.
    return typeof id === 'number' && id >= 0 && id < size ? id : undefined;
  };
  const [unknown, start, end] = [idOf('unknown', 0), idOf('bos', 1), idOf('eos', 2)];
  const { scheme, starts = false } = isSentencePiece ? sentencePiece(keys) : byteLevel(keys);

  const variables: Record<string, string> = {};
  for (const [role, id] of Object.entries({ bos: start, eos: end, unk: unknown })) {
    if (id !== undefined) variables[`${role}_token`] = stringAt(names, id);
  }
  const templates = new Map<string, string>();
  for (const [name, suffix] of Object.entries({ default: '', tool_use: '.tool_use' })) {
    const key = `tokenizer.chat_template${suffix}`;
    if (metadata.has(key)) templates.set(name, metadata.string(key));
  }
  return {
    scheme,
    names,
    kinds: forEachToken('token_type'),
    order: isSentencePiece
      ? { scores: forEachToken('scores') }
      : { merges: metadata.utf8(keys.name('merges')) },
    prefix: keys.boolean('add_bos_token', starts) && start !== undefined ? [start] : [],
    startsChats: true,
    ends: [end, idOf('eot'), idOf('eom')].filter((id) => id !== undefined),
    unknown: isSentencePiece ? unknown : undefined,
    templates,
    variables,
  };
}

type Scheme = { scheme: Vocabulary['scheme']; starts?: boolean };

function sentencePiece(keys: Settings): Scheme {
  keys.allow('normalizer.nfc', false);
  keys.allow('metaspace.prepend_scheme');
  const prefix = keys.boolean('add_space_prefix', true) ? 'always' : 'never';
  return { scheme: { type: 'sentencepiece', prefix, doublesSpace: true }, starts: true };
}

function byteLevel(keys: Settings): Scheme {
  keys.allow('add_space_prefix', false);
  const name = keys.string('pre', 'default');
  const preset = PRESETS.find(({ names }) => names.includes(name));
  if (!preset) {
    const choices = PRESETS.flatMap(({ names }) => names);
    throw unsupported('pre-tokenizer', name, choices);
  }
  const { patterns, wholeWords = false, starts } = preset;
  const composes = keys.boolean('normalizer.nfc', preset.composes ?? false);
  return { scheme: { type: 'byte-level', patterns, wholeWords, composes }, starts };
}
