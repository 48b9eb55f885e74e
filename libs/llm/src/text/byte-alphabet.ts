const isPrintable = (byte: number) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);

let substitutes = 0;

/** How byte-level vocabularies spell each byte: as in Latin-1, or else from U+0100 on. */
export const LETTER_OF_BYTE: readonly string[] = Array.from({ length: 256 }, (_, byte) =>
  String.fromCharCode(isPrintable(byte) ? byte : 256 + substitutes++),
);

const BYTE_OF_LETTER = new Map(LETTER_OF_BYTE.map((letter, byte) => [letter, byte]));

/** The bytes that a token's name spells. A name outside the alphabet stands for itself. */
export function bytesOfLetters(name: string): Uint8Array {
  const bytes = Array.from(name, (letter) => BYTE_OF_LETTER.get(letter));
  return bytes.every((byte) => byte !== undefined) ? Uint8Array.from(bytes) : Buffer.from(name);
}
