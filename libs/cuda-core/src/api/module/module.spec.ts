import { i32, ptr, u32 } from '../..';
import { basicsModule, variablesModule } from '../../testing/kernels/generated';
import { codeOf, one, useRig } from '../../testing/rig';

const rig = useRig();
const { ptx } = basicsModule;

describe('images', () => {
  it.each([
    ['bytes', Buffer.from(ptx)],
    ['a trailing NUL', `${ptx}\0`],
    ['a BOM and CRLF', Buffer.from(`\ufeff${ptx.replaceAll('\n', '\r\n')}`)],
    ["accents in a file's name", `${ptx}\n.file 99 "café.cu"\n`],
  ])('load as PTX with %s', async (_, image) => {
    using value = rig.ctx.zeros(u32, 1);
    rig.ctx
      .loadModule(image)
      .kernel('append', [ptr(u32), u32])
      .launch(one, value, 4);
    expect((await value.download())[0]).toBe(4);
  });

  it.each(['ret %%;', 'ret; // café'])('give the compiler’s log for PTX with %s', (mistake) => {
    const broken = ptx.replace('ret;', mistake);
    const line = broken.slice(0, broken.indexOf(mistake)).split('\n').length;
    expect(() => rig.ctx.loadModule(broken)).toThrow(
      expect.objectContaining({
        resultName: 'CUDA_ERROR_INVALID_PTX',
        log: expect.stringContaining(`${line}`),
      }),
    );
  });

  it('are refused when a binary is cut short, which the driver would read past', () => {
    const elf = Buffer.alloc(200);
    elf.write('\x7fELF', 'latin1');
    elf.writeUInt32LE(64, 40);
    elf.writeUInt16LE(2, 60);
    elf.writeUInt32LE(5000, 128 + 32);
    const fatbin = Buffer.from('50ed55ba010010000010000000000000', 'hex');
    for (const [image, limit] of [
      [elf, 5000],
      [elf.subarray(0, 100), 192],
      [elf.subarray(0, 9), 64],
      [fatbin, 4112],
    ]) {
      expect(() => rig.ctx.loadModule(image)).toThrow(
        expect.objectContaining({ value: image.length, limit }),
      );
    }
    expect(codeOf(() => rig.ctx.loadModule(undefined))).toBe('INVALID_ARGUMENT');
  });

  it('name a missing kernel, and the ones that are there', () => {
    expect(() => rig.module.kernel('saxpi', [])).toThrow(/'saxpi'.*saxpy.*CUDA_ERROR_NOT_FOUND/);
    const mangled = ptx.replaceAll('saxpy', '_Z5saxpyfPKfPfi');
    expect(() => rig.ctx.loadModule(mangled).kernel('saxpy', [])).toThrow(
      /_Z5saxpyfPKfPfi.*extern "C"/,
    );
    const names = new Map([['saxpy<float>', '_Z5saxpyfPKfPfi']]);
    const compiled = rig.ctx.loadModule({ image: mangled, names } as never);
    expect(() => compiled.kernel('saxpy', [])).toThrow('the module has saxpy<float>, ');
    expect(codeOf(() => rig.module.kernel('saxpy\0', []))).toBe('INVALID_ARGUMENT');
  });
});

describe('variables', () => {
  it('are read and written as memory', async () => {
    using module = rig.ctx.loadModule(variablesModule.ptx);
    await module.global('steps', i32).upload(Int32Array.of(1, 100));
    module.kernel('advance', []).launch(one);
    expect([...(await module.global('counter', i32).download())]).toEqual([106]);
    expect(module.managed('shared', i32).view[0]).toBe(6);
    expect(() => module.managed('counter', i32)).toThrow(/__managed__/);
    expect(() => module.global('nothing', i32)).toThrow(/'nothing'.*NOT_FOUND/);
  });

  it('of a library are shared by contexts only when managed', async () => {
    await using library = rig.cuda.loadLibrary(variablesModule.ptx);
    await using own = rig.ctx.device.createContext();
    const modules = [rig.ctx, own].map((ctx) => library.module(ctx));
    for (const module of [...modules, modules[1]]) {
      module.kernel('advance', []).launch(one);
      await module.context.synchronize();
    }
    expect(modules.map((module) => module.managed('shared', i32).view[0])).toEqual([8, 8]);
    expect(modules.map((module) => module.global('counter', i32).downloadSync()[0])).toEqual([
      26, 46,
    ]);
    expect(library.module(own)).toBe(modules[1]);
    library.dispose();
    expect(modules.map((module) => module.disposed)).toEqual([true, true]);
  });
});
