// V8 optimises no function above a certain size, and a generator copies all of its variables at
// each `yield`. So a long kernel is cut up: its straight stretches become small plain
// functions, and only the values that cross between them are kept, in the thread's array `R`.
import type { BasicBlock } from './control-flow';
import { hoist } from './program-builder';
import { WORD_NAME } from './registers';

/** Short enough for V8 to inline most of what a stretch calls. */
const STRETCH_STATEMENTS = 96;
const MENTION = new RegExp(`(${WORD_NAME.source})(=(?!=))?`, 'g');
const ASSIGNMENT = new RegExp(`^(${WORD_NAME.source})=(?!=)`);
const TEMPORARY = /\bx\d+\b/g;
/** What each access to shared memory reads, and which never changes. */
const SHARED_FIELDS = /\bt\.(sharedBase|sharedMap|window\.i32)\b/g;

/** Statements that go together, and the words that they take from before and leave for later. */
interface Stretch {
  readonly statements: string[];
  /** The statement that first needs each word, and the one that last writes it. */
  readonly inputs: Map<string, number>;
  readonly outputs: Map<string, number>;
}

function append({ statements, inputs, outputs }: Stretch, statement: string): void {
  const index = statements.push(statement) - 1;
  // Any other write may be conditional, and so needs the old value.
  const replaced = ASSIGNMENT.exec(statement)?.[1];
  MENTION.lastIndex = replaced?.length ?? 0;
  for (let match; (match = MENTION.exec(statement));) {
    const word = match[1];
    if (!inputs.has(word) && !outputs.has(word)) inputs.set(word, index);
    if (match[2]) outputs.set(word, index);
  }
  if (replaced) outputs.set(replaced, index);
}

/** Whether an instruction can be cut at its plain `yield`s, with no temporary needed across one. */
function canCut(statements: readonly string[]): boolean {
  if (!statements.some((text) => text.includes('yield'))) return true;
  if (statements.some((text) => text !== 'yield;' && text.includes('yield'))) return false;
  const parts = statements.join('').split('yield;');
  const temporaries = parts.flatMap((part) => [...new Set(part.match(TEMPORARY))]);
  return new Set(temporaries).size === temporaries.length;
}

function cut({ code }: BasicBlock): (Stretch | string)[] {
  const pieces: (Stretch | string)[] = [];
  let open: Stretch | undefined;
  for (const statements of code) {
    const stays = statements.includes('return;') || !canCut(statements);
    if (stays || (open?.statements.length ?? 0) >= STRETCH_STATEMENTS) open = undefined;
    for (const statement of statements) {
      if (stays || statement === 'yield;') {
        pieces.push(statement);
        open = undefined;
        continue;
      }
      if (!open) pieces.push((open = { statements: [], inputs: new Map(), outputs: new Map() }));
      append(open, statement);
    }
  }
  return pieces;
}

/** Rewrites a kernel's blocks. Gives the functions that they then call, and the length of `R`. */
export function outline(blocks: BasicBlock[]): { functions: string[]; words: number } {
  const slots = new Map<string, number>();
  const cell = (word: string) => {
    if (!slots.has(word)) slots.set(word, slots.size);
    return `R[${slots.get(word)}]`;
  };
  const read = (word: string) => (word[0] === 'p' ? `(${cell(word)}!==0)` : cell(word));
  const inPlace = (text: string) =>
    text.replace(MENTION, (_, word: string, assigned) =>
      assigned ? `${cell(word)}=` : read(word),
    );

  // A word needs a slot only if something reads it from there, so all reads are found first.
  const cutBlocks = blocks.map((block) => {
    block.jumps.forEach(({ condition, target }, index) => {
      block.jumps[index] = { condition: condition && inPlace(condition), target };
    });
    return cut(block).map((piece) => {
      if (typeof piece === 'string') return inPlace(piece);
      for (const word of piece.inputs.keys()) cell(word);
      return piece;
    });
  });

  const functions: string[] = [];
  const callOf = ({ statements, inputs, outputs }: Stretch) => {
    const names = new Set([...inputs.keys(), ...outputs.keys()]);
    for (const name of statements.join('').match(TEMPORARY) ?? []) names.add(name);
    for (const [word, at] of inputs) statements[at] = `${word}=${read(word)};${statements[at]}`;
    for (const [word, at] of outputs) {
      if (slots.has(word))
        statements[at] += `${cell(word)}=${word}${word[0] === 'p' ? '?1:0' : ''};`;
    }
    const name = `s${functions.length}`;
    const declarations = names.size > 0 ? `var ${[...names].join()};` : '';
    const [constants, body] = hoist(statements.join('\n'), SHARED_FIELDS);
    functions.push(`function ${name}(t,R,frame){${constants}${declarations}\n${body}}`);
    return `${name}(t,R,frame);`;
  };
  cutBlocks.forEach((pieces, index) => {
    blocks[index].code = [pieces.map((p) => (typeof p === 'string' ? p : callOf(p)))];
  });
  return { functions, words: slots.size };
}
