import { malformed, unsupported } from '../errors';
import { isRecord, readText, Settings } from '../model/settings';
import { packStrings } from './string-table';
import { type ByteLevel, Kind, type SentencePiece, type Vocabulary } from './vocabulary';
import { DIGIT, GPT2, KNOWN_PATTERNS } from './word-patterns';

/** Ids are below this, which is sixteen times the largest vocabulary in use. */
const MAX_TOKENS = 2 ** 22;

const isId = (id: unknown): id is number =>
  Number.isInteger(id) && (id as number) >= 0 && (id as number) < MAX_TOKENS;

/** Reads tokenizer.json, and the files beside it that name special tokens and templates. */
export async function folderVocabulary(folder: string): Promise<Vocabulary> {
  const optional = async (name: string) =>
    (await Settings.ofFile(folder, name)) ?? new Settings(`${name}'s `);
  const file = await Settings.ofFile(folder, 'tokenizer.json');
  if (!file) throw malformed('there is no tokenizer.json in its folder');
  const [config, roles, ...others] = await Promise.all(
    ['tokenizer_config', 'special_tokens_map', 'config', 'generation_config'].map((name) =>
      optional(`${name}.json`),
    ),
  );

  const model = file.section('model');
  if (model.string('type', 'BPE') !== 'BPE')
    throw unsupported('tokenizer', model.get('type'), ['BPE']);
  model.allow('dropout', 0);
  for (const key of ['continuing_subword_prefix', 'end_of_word_suffix']) model.allow(key, '');
  const scheme = model.boolean('byte_fallback', false) ? sentencePiece(file) : byteLevel(file);
  const { names, kinds, strips } = tokensOf(file, scheme.type === 'sentencepiece');

  const variables: Record<string, string> = {};
  for (const key of ['bos_token', 'eos_token', 'unk_token', 'pad_token']) {
    const token = config.get(key) ?? roles.get(key);
    const name = isRecord(token) ? token.content : token;
    if (typeof name === 'string') variables[key] = name;
  }
  const ends = [names.indexOf(variables.eos_token), ...others.map((o) => o.get('eos_token_id'))];
  const unknown = names.indexOf(model.get('unk_token') as string);
  return {
    scheme,
    names: packStrings(names),
    kinds,
    strips,
    order: { merges: packStrings(model.list('merges').map(mergeOf)) },
    prefix: prefixOf(file, names.length),
    ends: ends.flat().filter(isId),
    unknown: unknown < 0 ? undefined : unknown,
    templates: await templatesOf(folder, config, await optional('chat_template.json')),
    variables,
  };
}

function tokensOf(file: Settings, hasByteTokens: boolean) {
  const vocab = file
    .section('model')
    .checked<Record<string, unknown>>('vocab', 'an object', isRecord);
  const names: string[] = [];
  const kinds: number[] = [];
  const add = (id: unknown, name: string, kind: number) => {
    if (!isId(id))
      throw malformed(`the ids in tokenizer.json should be from 0 to ${MAX_TOKENS - 1}`);
    for (let gap = names.length; gap < id; gap++) [names[gap], kinds[gap]] = ['', Kind.unused];
    names[id] = name;
    kinds[id] = kind;
  };
  for (const name in vocab) {
    add(
      vocab[name],
      name,
      hasByteTokens && /^<0x[\dA-F]{2}>$/.test(name) ? Kind.byte : Kind.normal,
    );
  }
  const strips = new Map<number, { left: boolean; right: boolean }>();
  for (const token of file.sections('added_tokens')) {
    token.allow('single_word', false);
    const id = token.count('id', undefined, 0);
    add(id, token.string('content'), token.boolean('special', false) ? Kind.control : Kind.added);
    strips.set(id, { left: token.boolean('lstrip', false), right: token.boolean('rstrip', false) });
  }
  return { names, kinds, strips };
}

function mergeOf(merge: unknown): string {
  if (typeof merge === 'string') return merge;
  if (Array.isArray(merge) && merge.length === 2) return `${merge[0]} ${merge[1]}`;
  throw malformed("one of tokenizer.json's merges is not a pair");
}

/** The steps of one stage of the pipeline, which may be none, one or a sequence. */
function stepsOf(file: Settings, stage: string, listKey: string): Settings[] {
  if (!file.has(stage)) return [];
  const step = file.section(stage);
  return step.get('type') === 'Sequence' ? step.sections(listKey) : [step];
}

function byteLevel(file: Settings): ByteLevel {
  const normalizers = stepsOf(file, 'normalizer', 'normalizers');
  for (const step of normalizers) step.allow('type', 'NFC');

  const steps = stepsOf(file, 'pre_tokenizer', 'pretokenizers');
  const last = steps.pop();
  if (last?.get('type') !== 'ByteLevel') {
    throw unsupported('pre-tokenizer', last?.get('type'), ['ByteLevel', 'any with byte_fallback']);
  }
  last.allow('add_prefix_space', false);
  const patterns = steps.map((step) => {
    if (step.get('type') === 'Digits' && step.get('individual_digits') === true) return DIGIT;
    step.allow('type', 'Split');
    // These patterns match every character, so keeping only their matches loses none.
    step.allow('behavior', step.boolean('invert', false) ? 'Removed' : 'Isolated');
    const pattern = step.section('pattern').string('Regex');
    if (KNOWN_PATTERNS.includes(pattern)) return pattern;
    throw unsupported('pre-tokenizer pattern', pattern);
  });
  return {
    type: 'byte-level',
    patterns: last.boolean('use_regex', true) ? [...patterns, GPT2] : patterns,
    composes: normalizers.length > 0,
    wholeWords: file.section('model').boolean('ignore_merges', false),
  };
}

function sentencePiece(file: Settings): SentencePiece {
  file.section('model').allow('ignore_merges', false);
  let prefix: SentencePiece['prefix'] = 'never';
  let doublesSpace = false;
  let replacesSpaces = false;
  const normalizers = stepsOf(file, 'normalizer', 'normalizers');
  for (const step of [...normalizers, ...stepsOf(file, 'pre_tokenizer', 'pretokenizers')]) {
    const type = step.get('type');
    const findsSpaces = step.section('pattern').get('String') === ' ';
    if (type === 'Prepend' && step.get('prepend') === '▁') {
      [prefix, doublesSpace] = ['always', true];
    } else if (type === 'Replace' && findsSpaces && step.get('content') === '▁') {
      replacesSpaces = true;
    } else if (
      type === 'Metaspace' &&
      step.get('replacement') === '▁' &&
      step.get('split') === false
    ) {
      step.allow('prepend_scheme', 'always', 'first', 'never');
      if (!doublesSpace) prefix = step.string('prepend_scheme', 'always') as typeof prefix;
      replacesSpaces = true;
    } else if (!(type === 'Split' && findsSpaces && replacesSpaces)) {
      // Gemma's splits at spaces when none is left, which does nothing.
      throw step.refusal('type');
    }
  }
  if (replacesSpaces) return { type: 'sentencepiece', prefix, doublesSpace };
  throw unsupported('tokenizer', 'BPE with byte_fallback that does not spell spaces as ▁');
}

/** The tokens that the post-processor puts before a text. It may put none after it. */
function prefixOf(file: Settings, size: number): number[] {
  return stepsOf(file, 'post_processor', 'processors').flatMap((step) => {
    step.allow('type', 'ByteLevel', 'TemplateProcessing');
    const parts = step.sections('single');
    if (parts.length > 0 && !parts.pop()?.has('Sequence')) throw step.refusal('single');
    const areIds = (ids: number[]) =>
      Array.isArray(ids) && ids.every((id) => isId(id) && id < size);
    return parts.flatMap((part) => {
      const token = step
        .section('special_tokens')
        .section(part.section('SpecialToken').string('id'));
      return token.checked('ids', 'a list of tokens', areIds);
    });
  });
}

/** transformers has kept templates in three places. Files of their own come first. */
async function templatesOf(folder: string, ...configs: Settings[]): Promise<Map<string, string>> {
  const templates = new Map<string, string>();
  const config = configs.find((settings) => settings.has('chat_template'));
  if (typeof config?.get('chat_template') === 'string') {
    templates.set('default', config.string('chat_template'));
  } else {
    for (const named of config?.sections('chat_template') ?? []) {
      templates.set(named.string('name'), named.string('template'));
    }
  }
  const files = { default: 'chat_template', tool_use: 'additional_chat_templates/tool_use' };
  for (const [name, path] of Object.entries(files)) {
    const text = await readText(folder, `${path}.jinja`);
    if (text !== undefined) templates.set(name, text);
  }
  return templates;
}
