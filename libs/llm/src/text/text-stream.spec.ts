import fc from 'fast-check';
import { TextStream } from './text-stream';

function stream(bytes: Uint8Array, step: number, stops: string[] = [], dropsSpace = false) {
  const text = new TextStream(stops, dropsSpace);
  const pieces: string[] = [];
  for (let at = 0; at < bytes.length && !text.stopped; at += step) {
    pieces.push(text.push(bytes.subarray(at, at + step), at + step >= bytes.length));
  }
  return pieces;
}

describe('streamed text', () => {
  it('has whole characters, and ends before a stop string, however the bytes are cut', () => {
    const word = (minLength) =>
      fc.string({ unit: fc.constantFrom('a', 'b', '😀', 'é', '\uFEFF'), minLength });
    const property = fc.property(
      word(0),
      word(1),
      fc.integer({ min: 1, max: 5 }),
      (text, stop, step) => {
        const pieces = stream(Buffer.from(text), step, [stop]);
        expect(pieces.join('')).toBe(text.split(stop)[0]);
        expect(pieces.filter((piece) => /[\p{Cs}\uFFFD]/u.test(piece))).toEqual([]);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('holds back only what could start a stop string', () => {
    expect(stream(Buffer.from('xabyab'), 1, ['abc'])).toEqual(['x', '', '', 'aby', '', 'ab']);
  });

  it("drops only SentencePiece's first space, and marks a character that was cut short", () => {
    expect(stream(Buffer.from('  a😀').subarray(0, 5), 1, [], true).join('')).toBe(' a\uFFFD');
  });
});
