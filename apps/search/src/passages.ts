import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { glob } from 'tinyglobby';
import { decode } from 'whatwg-encoding';

/** A paragraph of a file, or a part of a long one. */
export interface Passage {
  file: string;
  line: number;
  text: string;
}

/** Halves a text, between words where it has several, until each part `fits`. */
function divide(passage: Passage, fits: (text: string) => boolean): Passage[] {
  const { text, line } = passage;
  if (fits(text)) return [passage];
  const middle = text.length >> 1;
  const cut = middle + Math.max(0, text.slice(middle, middle + 40).search(/\s/));
  const [first, rest] = [text.slice(0, cut), text.slice(cut)];
  const parts = [{ text: first }, { text: rest, line: line + first.split('\n').length - 1 }];
  return parts.flatMap((part) => divide({ ...passage, ...part }, fits));
}

/** The paragraphs of the `.txt` and `.md` files in a folder and below it. */
export async function readPassages(
  folder: string,
  fits: (text: string) => boolean,
): Promise<Passage[]> {
  if (!(await stat(folder)).isDirectory()) throw new Error(`${folder} is not a folder`);
  const files = await glob('**/*.{txt,md}', { cwd: folder, caseSensitiveMatch: false });
  const passages: Passage[] = [];
  for (const file of files.sort()) {
    const content = decode(await readFile(join(folder, file)), 'UTF-8').replace(/\r\n?/g, '\n');
    let line = 1;
    for (const text of content.split(/(\n\s*\n)/)) {
      if (text.trim()) for (const part of divide({ file, line, text }, fits)) passages.push(part);
      line += text.split('\n').length - 1;
    }
  }
  if (passages.length === 0) throw new Error(`${folder} has no text in .txt or .md files`);
  return passages;
}
