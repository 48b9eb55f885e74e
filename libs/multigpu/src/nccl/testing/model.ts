import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const HEADER_BYTES = 13;

/** Writes a file for each list of tensors' sizes, after a header of odd length. */
export function writeModel(sizes: number[][]) {
  const folder = mkdtempSync(join(tmpdir(), 'warpline-gather-'));
  const tensors: { name: string; offset: number; bytes: number; content: Buffer }[] = [];
  let offset = 0;
  const files = sizes.map((inFile, index) => {
    const [path, start] = [join(folder, `${index}`), offset];
    offset += HEADER_BYTES;
    const contents = inFile.map((bytes) => {
      const content = Buffer.from(Uint8Array.from({ length: bytes }, (_, i) => (offset + i) % 251));
      tensors.push({ name: `t${tensors.length}`, offset, bytes, content });
      offset += bytes;
      return content;
    });
    writeFileSync(path, Buffer.concat([Buffer.alloc(HEADER_BYTES), ...contents]));
    return { path, offset: start, bytes: offset - start };
  });
  return { files, tensors, [Symbol.dispose]: () => rmSync(folder, { recursive: true }) };
}
