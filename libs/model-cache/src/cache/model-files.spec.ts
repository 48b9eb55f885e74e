import {
  appendFileSync,
  chmodSync,
  closeSync,
  linkSync,
  openSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { ModelCache, openModel } from '../index';
import { cacheOver, MiB, own, range, testContexts } from '../testing/devices';
import {
  describeWithModels,
  descriptorsIn,
  expectedTensors,
  fileOf,
  folderOf,
  publicModel,
  refusal,
} from '../testing/files';
import {
  gguf,
  safetensors,
  safetensorsOf,
  seededBytes,
  sha256,
  splitGguf,
} from '../testing/model-writers';

async function open(source) {
  const model = own(await openModel(source));
  return { model, cache: own(new ModelCache(model, testContexts()[0])) };
}

async function expectLoads(source) {
  const { model, cache } = await open(source);
  await cache.load(model.tensors);
  for (const { name, bytes } of model.tensors) {
    expect(cache.get(name).address % 256n).toBe(0n);
    expect(sha256(await cache.get(name).download())).toBe(sha256(seededBytes(bytes, name)));
  }
  return { model, cache };
}

describeWithModels('the public files', () => {
  const littleEndian = expectedTensors().filter(([file]) => !file.includes('-be-'));
  it.each(littleEndian)('%s loads with the reference hashes', async (file, expected) => {
    const { model, cache } = await open(publicModel(file));
    await cache.load(model.tensors);
    const hashes = await Promise.all(
      expected.map(({ name }) => cache.get(name).download().then(sha256)),
    );
    expect(hashes).toEqual(expected.map((tensor) => tensor.sha256));
    expect(cache.stats().usedBytes).toBeGreaterThan(0);
  });

  it('a big-endian file is refused', async () => {
    const { model, cache } = await open(publicModel('test-be-v3.gguf'));
    await expect(cache.load(model.tensors)).rejects.toEqual(refusal('BIG_ENDIAN', 'big-endian'));
  });
});

it.each(['a', 'ab'])(
  'odd sizes, empty shapes and unknown types load aligned (%s)',
  async (name) => {
    const file = safetensors([
      [name, 3],
      ['f', 16, 'F32', [4]],
      ['scalar', 4, 'F32', []],
      ['none', 0, 'F32', [2, 0]],
      ['__proto__', 7, 'NEW', [9]],
    ]);
    await expectLoads(fileOf(file));
  },
);

it('a GGUF tensor of an unknown type is refused by name, and the others load', async () => {
  const { model, cache } = await open(
    fileOf(
      gguf([
        { name: 'new', type: 99, bytes: 9 },
        { name: 'old', bytes: 9 },
      ]),
    ),
  );
  await expect(cache.load(model.tensors)).rejects.toEqual(refusal('UNSUPPORTED_DTYPE', '"new"'));
  await cache.load('old');
  expect(Buffer.from(await cache.get('old').download())).toEqual(seededBytes(9, 'old'));
});

it('hundreds of parts load, and so does a range across them', async () => {
  const parts = splitGguf(150);
  const folder = folderOf(parts);
  const { model, cache } = await expectLoads(folder);
  await cache.load(range(0, model.bytes));
  expect(sha256(await cache.get(range(0, model.bytes)).download())).toBe(
    sha256(Buffer.concat(Object.values(parts))),
  );
  model.dispose();
  expect(descriptorsIn(folder)).toBe(0);
});

it('a tensor over 4 GiB, and one beyond it, hold exact bytes', async () => {
  const hugeBytes = 2 ** 32 + 1000;
  const header = safetensorsOf({
    huge: { dtype: 'U8', shape: [hugeBytes], data_offsets: [0, hugeBytes] },
    beyond: { dtype: 'U8', shape: [64], data_offsets: [hugeBytes, hugeBytes + 64] },
  });
  // The file is sparse, with marks across each place where an offset could wrap.
  const marks = [0, 2 ** 31 - 32, 2 ** 32 - 32, hugeBytes - 64, hugeBytes];
  const path = fileOf(header);
  const fd = openSync(path, 'r+');
  for (const at of marks) writeSync(fd, seededBytes(64, at), 0, 64, header.length + at);
  closeSync(fd);

  const { model, cache } = await open(path);
  const marked = marks.map((at) => range(header.length + at, 64));
  const [context] = cache.contexts;
  // The simulator takes seconds to fault in 4 GiB, so there only the marked part of each read is made.
  if (context.device.backend !== 'cuda') {
    const readFile = context.readFile.bind(context);
    jest.spyOn(context, 'readFile').mockImplementation(async (reads, options) => {
      const parts = reads.flatMap(({ fd, fileOffset, into }) =>
        marked.flatMap(({ offset, bytes }) => {
          const at = offset - Number(fileOffset);
          if (at < 0 || at >= into.bytes) return [];
          return { fd, fileOffset: offset, into: into.slice(at, at + bytes) };
        }),
      );
      await readFile(parts, options);
      return { bytesRead: reads.reduce((sum, { into }) => sum + into.bytes, 0) };
    });
  }
  expect((await cache.load(model.tensors)).bytesRead).toBe(hugeBytes + 64);
  for (const [i, wanted] of marked.entries()) {
    expect(Buffer.from(await cache.get(wanted).download())).toEqual(seededBytes(64, marks[i]));
  }
  await cache.verify(marked);
});

describe('a file that changes after opening', () => {
  const rewrite = (path) => writeFileSync(path, 'changed', { flag: 'r+' });

  it.each<[string, (path) => void]>([
    ['shrinks', (path) => truncateSync(path, 100)],
    ['grows', (path) => appendFileSync(path, 'x')],
    ['is rewritten', rewrite],
  ])('fails the load if it %s, before or during it', async (_, change) => {
    for (const during of [false, true]) {
      const { cache, path, holds } = await cacheOver(testContexts(), {}, 8 * MiB);
      if (!during) change(path);
      await expect(
        cache.load(range(0, 8 * MiB), undefined, { onProgress: () => change(path) }),
      ).rejects.toEqual(refusal('FILE_CHANGED', path));
      expect(holds(range(0, 1))).toBe(false);
    }
  });

  it.each<[string, (path) => void]>([
    ['nothing else changes', () => undefined],
    ['its mode changes', (path) => chmodSync(path, 0o600)],
    ['it is renamed', (path) => renameSync(path, `${path}.old`)],
  ])('fails the load if one byte changes, its time is put back, and %s', async (_, disguise) => {
    const path = fileOf(safetensors([['t', MiB]]));
    utimesSync(path, 1, 1);
    const { cache } = await open(path);
    (await openModel(path)).dispose();
    const fd = openSync(path, 'r+');
    writeSync(
      fd,
      Buffer.of(~seededBytes(MiB, 't').at(-10_000)),
      0,
      1,
      statSync(path).size - 10_000,
    );
    closeSync(fd);
    utimesSync(path, 1, 1);
    disguise(path);
    await expect(cache.load('t')).rejects.toEqual(refusal('FILE_CHANGED'));
  });

  it('fails the load if it is a shard that was not kept open, and is replaced', async () => {
    const parts = splitGguf(70);
    const folder = folderOf({ ...parts, '.new': Object.values(parts)[0] });
    const { cache } = await open(folder);
    renameSync(join(folder, '.new'), join(folder, Object.keys(parts)[69]));
    await expect(cache.load('t69')).rejects.toEqual(refusal('FILE_CHANGED', '00070-of'));
  });

  it.each<[string, (path) => void]>([
    ['deleted', (path) => rmSync(path)],
    ['renamed', (path) => renameSync(path, `${path}.old`)],
    ['replaced', (path) => renameSync(fileOf('new'), path)],
    ['given the mode that it has', (path) => chmodSync(path, statSync(path).mode)],
    ['linked and unlinked', (path) => (linkSync(path, `${path}.2`), rmSync(`${path}.2`))],
    ['made read-only', (path) => chmodSync(path, 0o400)],
  ])('still loads if it is only %s', async (_, change) => {
    const { cache, path, expectBytes } = await cacheOver(testContexts());
    change(path);
    await cache.load(range(0, 64));
    await expectBytes(range(0, 64));
  });
});

it('a tensor is refused by every model but its own, however alike they are', async () => {
  const content = safetensors([['t', 8]]);
  const path = fileOf(content);
  const [first, again, ...others] = await Promise.all(
    [path, path, fileOf(content), content].map(open),
  );
  const tensor = first.model.tensor('t');
  await again.cache.load(structuredClone(tensor));
  for (const { model, cache } of others) {
    const foreign = refusal('INVALID_ARGUMENT', 'another model');
    await cache.load('t');
    for (const given of [tensor, { ...tensor }, first.model.slice(tensor, 1)]) {
      expect(() => cache.get(given)).toThrow(foreign);
      await expect(cache.verify(given)).rejects.toEqual(foreign);
      await expect(model.read(given)).rejects.toEqual(foreign);
    }
  }
});
