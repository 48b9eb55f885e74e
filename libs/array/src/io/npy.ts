import { randomUUID } from 'node:crypto';
import { type FileHandle, open, rename, rm, writeFile } from 'node:fs/promises';
import { u8, WarplineError } from '@warpline/cuda-core';
import { refusal } from '../checks';
import { type DType, DTYPE_NAMES, DTYPES } from '../dtype';
import type { Engine } from '../engine/engine';
import { Storage } from '../engine/storage';
import { write } from '../fusion/evaluate';
import { type NDArray, run } from '../ndarray';
import { allocate, copyOf, dense, memoryOf, storageOf, viewOf } from '../operations/dense';
import { flip, transpose } from '../operations/views';
import { sizeOf, toShape } from '../shape';

/** A file is not a `.npy` file that can be loaded. */
export class NpyError extends WarplineError<'INVALID_NPY'> {
  /** The file. */
  readonly path: string;

  /** @internal */
  constructor(path: string, problem: string) {
    super('INVALID_NPY', `${path} ${problem}`);
    this.path = path;
  }
}

const MAGIC = '\x93NUMPY';
const MAX_HEADER = 2 ** 16;
const CHUNK_BYTES = 2 ** 26;

const codeOf = (dtype: DType) =>
  dtype === 'bfloat16' ? undefined : `${DTYPES[dtype].kind[0]}${DTYPES[dtype].bytes}`;

async function readHeader(file: FileHandle, path: string) {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(MAX_HEADER), 0, MAX_HEADER, 0);
  if (buffer.toString('latin1', 0, 6) !== MAGIC) {
    throw new NpyError(
      path,
      buffer.toString('latin1', 0, 2) === 'PK'
        ? 'is a .npz archive. Unzip it'
        : 'is not a .npy file',
    );
  }
  if (buffer[6] < 1 || buffer[6] > 3)
    throw new NpyError(path, `has the unknown version ${buffer[6]}`);
  const [from, length] =
    buffer[6] === 1 ? [10, buffer.readUInt16LE(8)] : [12, buffer.readUInt32LE(8)];
  const start = from + length;
  if (start > bytesRead) throw new NpyError(path, 'has a header that is cut short, or over 64 KiB');
  const header = buffer.toString('latin1', from, start).replace(/\s/g, '').replaceAll('"', "'");
  const [, order, code = 'structured'] = /'descr':'([<>|=]?)([^']{1,20})'/.exec(header) ?? [];
  const sizes = /'shape':\(([\dL,]*)\)/.exec(header)?.[1];
  const columnMajor = /'fortran_order':(True|False)/.exec(header)?.[1];
  if (sizes === undefined || !columnMajor) throw new NpyError(path, 'has a damaged header');
  const dtype = DTYPE_NAMES.find((name) => codeOf(name) === code);
  if (!dtype) throw new NpyError(path, `has the unsupported dtype ${JSON.stringify(code)}`);
  const shape = toShape(sizes.match(/\d+/g)?.map(Number) ?? []);
  const [needed, { size }] = [start + sizeOf(shape) * DTYPES[dtype].bytes, await file.stat()];
  if (size < needed) throw new NpyError(path, `has ${size} bytes, but its shape needs ${needed}`);
  return { dtype, shape, start, bigEndian: order === '>', columnMajor: columnMajor === 'True' };
}

function swapBytes(x: NDArray): NDArray {
  const { engine, dtype, shape } = x;
  const result = allocate(engine, dtype, shape);
  const [from, to] = [x, result].map((array) =>
    viewOf(engine, 'uint8', [x.size, DTYPES[dtype].bytes], new Storage(memoryOf(array).as(u8))),
  );
  write(engine, flip(from, { axis: 1 }).node, storageOf(to), to.node);
  return result;
}

export async function loadNpy(engine: Engine, path: string): Promise<NDArray> {
  const file = await open(path);
  try {
    const { dtype, shape, start, bigEndian, columnMajor } = await readHeader(file, path);
    using stored = run(() => allocate(engine, dtype, columnMajor ? shape.toReversed() : shape));
    const range = { fd: file.fd, fileOffset: start, into: memoryOf(stored) };
    await engine.context.readFile([range], { stream: engine.stream });
    return run(() => (columnMajor ? transpose : dense)(bigEndian ? swapBytes(stored) : stored));
  } finally {
    await file.close();
  }
}

/** Writes a NumPy `.npy` file. A file that is already there is replaced only by a whole new one. */
export async function save(x: NDArray, path: string): Promise<void> {
  const code = codeOf(x.dtype);
  if (!code) throw refusal(`A .npy file cannot hold ${x}. Use astype('float32')`, x);
  const fields = `{'descr': '<${code}', 'fortran_order': False, 'shape': (${x.shape.map((size) => `${size},`).join(' ')}), }`;
  const text = `${fields.padEnd(Math.ceil((fields.length + 11) / 64) * 64 - 11)}\n`;
  const header = Buffer.from(`${MAGIC}\x01\0\0\0${text}`, 'latin1');
  header.writeUInt16LE(text.length, 8);
  using values = run(() => dense(x.node.storage?.mutable ? copyOf(x) : x));
  const bytes = memoryOf(values).as(u8);
  async function* chunks() {
    yield header;
    for (let at = 0; at <= bytes.length; at += CHUNK_BYTES) {
      const part = bytes.slice(at, Math.min(at + CHUNK_BYTES, bytes.length));
      yield (await x.engine.download(storageOf(values), part)) as Uint8Array;
    }
  }
  const temporary = `${path}.${randomUUID()}.tmp`;
  try {
    await writeFile(temporary, chunks());
    await rename(temporary, path);
  } finally {
    await rm(temporary, { force: true });
  }
}
