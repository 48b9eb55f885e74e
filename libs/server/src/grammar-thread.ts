// The thread of one `Grammar`. It answers each question in turn.
import type * as XGrammar from '@mlc-ai/web-xgrammar' with { 'resolution-mode': 'import' };
import { parentPort, workerData } from 'node:worker_threads';
import type { GrammarData, Question } from './grammar';
import { withRanges } from './number-range';
import { LengthKeeper, withLengths } from './string-length';

/** Its one file is UMD in a package of ES modules, so it takes and gives by way of this thread's globals. */
async function loadLibrary(): Promise<typeof XGrammar> {
  const globals = Object.assign(globalThis, { require, __filename }) as { xgrammar?: unknown };
  await import('@mlc-ai/web-xgrammar');
  return globals.xgrammar as typeof XGrammar;
}

// The grammar lets control characters into some strings, and sequences of bytes that are not UTF-8.
const isForbidden = (byte: number) => byte < 0x20 || byte === 0xc0 || byte === 0xc1 || byte > 0xf4;
/** The first bytes of characters after which the second has a narrower range than usual. */
const SECOND_BYTES: Record<number, [least: number, most: number]> = {
  0xe0: [0xa0, 0xbf],
  0xed: [0x80, 0x9f],
  0xf0: [0x90, 0xbf],
  0xf4: [0x80, 0x8f],
};

function keepToUtf8(mask: Uint32Array, tokens: readonly Uint8Array[], last: number): void {
  const range = SECOND_BYTES[tokens[last].at(-1) ?? 0];
  if (!range) return;
  tokens.forEach(([first], token) => {
    if (first < range[0] || first > range[1]) mask[token >> 5] &= ~(1 << token);
  });
}

async function main({ schema, bytes, ends, endTokens }: GrammarData): Promise<void> {
  const { GrammarCompiler, GrammarMatcher, Testings, TokenizerInfo } = await loadLibrary();
  const all = Array.from(ends, (end, i) => bytes.subarray(ends[i - 1] ?? 0, end));
  // An empty token never comes. The binding takes bytes for a string, as part of a character needs.
  const tokens = all.map((token) => (token.some(isForbidden) ? '' : token)) as string[];
  const info = await TokenizerInfo.createTokenizerInfo(
    tokens,
    'raw',
    false,
    tokens.length,
    endTokens,
  );
  const compiler = await GrammarCompiler.createGrammarCompiler(info, false);
  // White space is fixed, since a model that is free to choose it may write nothing else.
  const written = await Testings._jsonSchemaToEBNF(schema, false, -1, [', ', ': '], true);
  const { rules, marks } = withLengths(withRanges(written));
  const grammar = await compiler.compileGrammar(rules);

  const start = async () => {
    const matcher = await GrammarMatcher.createGrammarMatcher(grammar);
    return { matcher, lengths: new LengthKeeper(marks, (mark) => matcher._acceptString(mark)) };
  };
  const texts = new Map<number, Awaited<ReturnType<typeof start>>>();
  const answer = async ({ matcher: id, token, done }: Question) => {
    const { matcher, lengths } = texts.get(id) ?? (await start());
    texts.set(id, { matcher, lengths });
    if (done) {
      texts.delete(id);
      return matcher.dispose();
    }
    if (token !== undefined) {
      if (!matcher.acceptToken(token)) throw new Error('A token broke the grammar');
      lengths.take(all[token]);
    }
    const mask = new Uint32Array((await matcher.getNextTokenBitmask()).buffer);
    if (token !== undefined) keepToUtf8(mask, all, token);
    lengths.narrow(mask, all);
    parentPort?.postMessage(mask);
  };
  let turn = Promise.resolve();
  parentPort?.on('message', (question: Question) => (turn = turn.then(() => answer(question))));
  parentPort?.postMessage(new Uint32Array());
}

void main(workerData);
