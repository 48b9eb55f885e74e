import { ModelFileError, truncated } from '../errors';
import type { ByteSource } from './header';

/** What a file's first bytes say that it is. */
export type FileKind = 'gguf' | 'safetensors' | 'json' | ForeignFile | 'unknown';

/** Something that people mistake for a model. */
export interface ForeignFile {
  /** Matches the start of the file, read as Latin-1. */
  readonly signature: RegExp;
  /** What it is, and what to do. */
  readonly advice: string;
}

const CONVERT = 'Use a safetensors or GGUF version of the model, or convert it to one';

/* eslint-disable no-control-regex -- These are binary signatures. */
const FOREIGN_FILES: readonly ForeignFile[] = [
  { signature: /^$/, advice: 'the file is empty. Download it again' },
  {
    signature: /^(?:\xef\xbb\xbf)?version https:\/\/(?:git-lfs|hawser)/,
    advice: 'this is a Git LFS pointer, not the model. Run `git lfs pull` to fetch it',
  },
  {
    signature: /^(?:\xef\xbb\xbf)?\s*<(?:!|\?xml|html|head|body)/i,
    advice:
      'this is an HTML page, not the model. Download the raw file (on Hugging Face, the /resolve/ link), logged in if the model is gated',
  },
  {
    signature: /^PK\x03\x04/,
    advice: `this is a zip archive, such as a PyTorch checkpoint. ${CONVERT}`,
  },
  {
    signature: /^\x80[\x02-\x05]/,
    advice: `this is a pickle, such as an old PyTorch checkpoint. ${CONVERT}`,
  },
  { signature: /^\x89HDF/, advice: `this is an HDF5 file, such as a Keras model. ${CONVERT}` },
  {
    signature: /^(?:lmgg|fmgg|tjgg|algg|ggml|ggmf|ggjt|ggla)/,
    advice:
      "this is an old GGML file. Use a GGUF version of the model, or llama.cpp's convert_llama_ggml_to_gguf.py",
  },
  {
    signature: /^(?:\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ)/,
    advice: 'this file is compressed. Unpack it first',
  },
  {
    signature: /^\0{16}/,
    advice: 'it starts with zeros, as an unfinished download does. Download it again',
  },
];
const SAFETENSORS = /^[^]{4}\0{4}\s*\{/;
/* eslint-enable no-control-regex */

const SNIFFED_BYTES = 512;
const LEAST_MODEL_BYTES = 10;

/** Decides what a file is by its first bytes alone. */
export function identify(head: Buffer): FileKind {
  const bytes = head.subarray(0, SNIFFED_BYTES);
  const start = bytes.toString('latin1');
  if (start.startsWith('GGUF')) return 'gguf';
  // Before the rest, since the low bytes of a header's length can spell any short signature.
  if (SAFETENSORS.test(start)) return 'safetensors';
  const foreign = FOREIGN_FILES.find(({ signature }) => signature.test(start));
  if (foreign) return foreign;
  if (/^\s*\{\s*["}]/.test(new TextDecoder(textEncodingOf(bytes)).decode(bytes))) return 'json';
  // With an impossible length, which the reader will name.
  return start.startsWith('{"', 8) && !/^[\s -~]{8}/.test(start) ? 'safetensors' : 'unknown';
}

/** The refusal of a file that holds no tensors that Warpline can read. */
export function notAModel(source: ByteSource, kind: FileKind): ModelFileError {
  if (typeof kind === 'object') return new ModelFileError('NOT_A_MODEL', source.path, kind.advice);
  if (source.bytes < LEAST_MODEL_BYTES) return truncated(source, 'header', LEAST_MODEL_BYTES);
  return new ModelFileError(
    'NOT_A_MODEL',
    source.path,
    `not a GGUF or safetensors file. ${CONVERT}`,
  );
}

/** The encoding that a byte order mark declares. PowerShell's `>` writes UTF-16. */
export function textEncodingOf(bytes: Uint8Array): string {
  return bytes[0] === 0xff ? 'utf-16le' : bytes[0] === 0xfe ? 'utf-16be' : 'utf-8';
}
