import { readFileSync } from 'node:fs';
import type { Handle, Pointer, Text } from '../../driver/abi';
import { CUjit_option, CUjitInputType } from '../../driver/generated/enums';
import { addressOf } from '../../native/host-memory';
import type { Code } from '../code/code';
import { linkPtx } from '../code/link-ptx';
import { type Library, Module, type Program } from '../code/module';
import { ptxCode } from '../code/ptx-code';
import type { Context } from '../context';
import { HandleTable, newHandle } from '../handles';
import type { Machine } from '../machine';
import type { Allocation } from '../memory/allocation';
import {
  isNull,
  read64s,
  readBytes,
  readStructs,
  readText,
  write32,
  write64,
  writeBytes,
  writeCreated,
  writeText,
} from '../pointers';
import { notSimulated, Refusal, refuse } from '../refusal';
import type { Calls } from './calls';

const BINARY_KINDS = new Map([
  [0x464c457f, 'cubin'],
  [0xba55ed50, 'fatbin'],
  [0x466243b1, 'fatbin'],
]);
const MIN_REGISTER_CAP = 16;

/** The options of a load, as the three arguments that carry them. */
type JitArguments = [count: number, options: Pointer, values: Pointer];

function codeOf(machine: Machine, image: Pointer): Code {
  const scripted = machine.scripts.find(image);
  if (scripted) return scripted;
  const short = ArrayBuffer.isView(image) && image.byteLength < 4;
  const binary = !short && BINARY_KINDS.get(readBytes(image, 4).readUInt32LE());
  if (binary) notSimulated(`${binary} images: load PTX, or stand in for it with scriptModule`);
  const text = readText(image);
  if (!text) refuse('INVALID_IMAGE', 'The image is empty');
  const { takesNewerPtx, driverVersion } = machine.settings;
  return ptxCode(machine, text, takesNewerPtx ? Number.MAX_SAFE_INTEGER : driverVersion);
}

function fileImage(name: Text): Buffer {
  const path = readText(name);
  try {
    return Buffer.concat([readFileSync(path), Buffer.of(0)]);
  } catch (error) {
    return refuse('FILE_NOT_FOUND', `Cannot read ${path}: ${String(error)}`);
  }
}

/** Runs as the JIT does: its logs are filled in, and their sizes written back. */
function withJit<Result>(jit: JitArguments, work: (maxRegisters: number) => Result): Result {
  const [count, optionList, valueList] = jit;
  const options = readStructs(optionList, 4, count).map((bytes) => bytes.readInt32LE());
  const values = read64s(valueList, count);
  const valueOf = (option: number): number | undefined => values[options.indexOf(option)];
  if (options.some((option) => option < 0 || option >= CUjit_option.CU_JIT_NUM_OPTIONS)) {
    refuse('INVALID_VALUE', `Unknown JIT option among ${options.join(', ')}`);
  }

  let errors = '';
  try {
    const cap = valueOf(CUjit_option.CU_JIT_MAX_REGISTERS);
    return work(cap ? Math.max(cap, MIN_REGISTER_CAP) : Infinity);
  } catch (error) {
    if (error instanceof Refusal) errors = error.message;
    throw error;
  } finally {
    for (const [log, text] of [
      ['INFO', ''],
      ['ERROR', errors],
    ] as const) {
      const sizeOption = CUjit_option[`CU_JIT_${log}_LOG_BUFFER_SIZE_BYTES`];
      const buffer = valueOf(CUjit_option[`CU_JIT_${log}_LOG_BUFFER`]);
      const capacity = valueOf(sizeOption);
      if (!buffer || !capacity) continue;
      const all = readBytes(valueList, count * 8);
      const written = writeText(buffer, capacity, text);
      all.writeBigUInt64LE(BigInt(written), options.indexOf(sizeOption) * 8);
      writeBytes(valueList, all);
    }
  }
}

function compile(
  machine: Machine,
  image: Pointer,
  jit: JitArguments,
  use: (program: Program) => Handle,
) {
  return withJit(jit, (maxRegisters) => use({ code: codeOf(machine, image), maxRegisters }));
}

/** A linker's image is PTX here, where the driver's is a cubin. */
export function linkCalls(machine: Machine): Calls {
  const linkers = new HandleTable<{
    handle: Handle;
    jit: JitArguments;
    units: string[];
    image?: Buffer;
  }>('linker');
  return {
    cuLinkCreate(count, options, values, linker) {
      machine.current();
      const jit: JitArguments = [count, options, values];
      writeCreated(linker, () => linkers.add({ handle: newHandle(), jit, units: [] }));
    },
    cuLinkAddData(linker, type, data, size) {
      if (type !== CUjitInputType.CU_JIT_INPUT_PTX) notSimulated('linking anything but PTX');
      linkers
        .get(linker)
        .units.push(readText(Buffer.concat([readBytes(data, Number(size)), Buffer.of(0)])));
    },
    cuLinkComplete(handle, address, size) {
      const linker = linkers.get(handle);
      const image = Buffer.from(`${withJit(linker.jit, () => linkPtx(linker.units))}\0`);
      linker.image = image;
      write64(address, addressOf(image));
      if (!isNull(size)) write64(size, image.length);
    },
    cuLinkDestroy: (linker) => linkers.delete(linkers.get(linker)),
  };
}

function writeVariable(pointer: Pointer, size: Pointer, { address, bytes }: Allocation): void {
  if (isNull(pointer) && isNull(size)) refuse('INVALID_VALUE', 'Both outputs are null');
  if (!isNull(pointer)) write64(pointer, address);
  if (!isNull(size)) write64(size, bytes);
}

export function moduleCalls(machine: Machine): Calls {
  const { memory, modules, libraries, functions } = machine;

  function load(module: Pointer, image: Pointer, ...jit: JitArguments): void {
    const { home } = machine.current();
    writeCreated(module, () =>
      compile(machine, image, jit, (program) => modules.add(new Module(memory, home, program))),
    );
  }

  function moduleOf(handle: Handle): Module {
    const module = modules.get(handle);
    machine.usable(module.context);
    return module;
  }

  function unload(module: Module): void {
    for (const loaded of module.functions.values()) functions.delete(loaded);
    module.freeVariables();
    modules.delete(module);
  }

  function functionOf(module: Module, name: string): Handle {
    const known = module.functions.get(name);
    if (known) return known.handle;
    const { code, maxRegisters } = module.program;
    const kernel = code.kernel(name) ?? refuse('NOT_FOUND', `There is no kernel ${name}`, { name });
    // A lazy load waits for the context, so it deadlocks behind a kernel that waits for the host.
    if (machine.loading === 'lazy') machine.stallOnHome(module.context);
    const registers = Math.min(kernel.registers, maxRegisters);
    const attributes = new Map<number, number>();
    const created = { handle: newHandle(), module, kernel, registers, attributes };
    module.functions.set(name, created);
    return functions.add(created);
  }

  const loadLibrary = (library: Pointer, image: Pointer, ...jit: JitArguments) =>
    writeCreated(library, () =>
      compile(machine, image, jit, (program) =>
        libraries.add({ ...program, handle: newHandle(), modules: new Map(), managed: new Map() }),
      ),
    );

  function moduleIn(library: Library, { home }: Context): Module {
    const module = library.modules.get(home) ?? new Module(memory, home, library, library);
    library.modules.set(home, module);
    modules.add(module);
    return module;
  }

  return {
    cuModuleLoad: (module, path) => load(module, fileImage(path), 0, null, null),
    cuModuleLoadData: (module, image) => load(module, image, 0, null, null),
    cuModuleLoadFatBinary: (module, image) => load(module, image, 0, null, null),
    cuModuleLoadDataEx: load,
    cuModuleUnload(handle) {
      machine.current();
      const module = moduleOf(handle);
      if (module.library) refuse('NOT_PERMITTED', "A library's module goes with the library");
      machine.forbidDuringCapture();
      machine.blockOnHome(module.context);
      unload(module);
    },
    cuModuleGetFunction: (found, module, name) =>
      writeCreated(found, () => functionOf(moduleOf(module), readText(name))),
    cuModuleGetFunctionCount: (count, module) =>
      write32(count, moduleOf(module).program.code.kernelNames.length),
    cuModuleGetGlobal(pointer, size, module, name) {
      machine.current();
      writeVariable(pointer, size, moduleOf(module).variable(readText(name)));
    },

    cuLibraryLoadData: (library, image, options, values, count) =>
      loadLibrary(library, image, count, options, values),
    cuLibraryLoadFromFile: (library, path, options, values, count) =>
      loadLibrary(library, fileImage(path), count, options, values),
    cuLibraryUnload(handle) {
      const library = libraries.get(handle);
      machine.forbidDuringCapture();
      machine.blockOn(({ home }) => library.modules.has(home));
      for (const module of library.modules.values()) unload(module);
      for (const variable of library.managed.values()) memory.free(variable);
      libraries.delete(library);
    },
    cuLibraryGetModule: (module, library) =>
      writeCreated(module, () => moduleIn(libraries.get(library), machine.current()).handle),
    cuLibraryGetGlobal(pointer, size, library, name) {
      const module = moduleIn(libraries.get(library), machine.current());
      writeVariable(pointer, size, module.variable(readText(name)));
    },
    cuLibraryGetManaged(pointer, size, handle, text) {
      const [library, name] = [libraries.get(handle), readText(text)];
      const { variables } = library.code;
      const index = variables.findIndex((variable) => variable.managed && variable.name === name);
      if (index < 0) refuse('NOT_FOUND', `There is no managed variable ${name}`, { name });
      if (!library.managed.has(index)) {
        // The variables come into being when the library is first loaded into a context.
        const context = machine.stack.at(-1) ?? machine.contexts.all().at(0);
        moduleIn(
          library,
          machine.usable(context ?? refuse('INVALID_CONTEXT', 'No context exists')),
        );
      }
      writeVariable(pointer, size, library.managed.get(index) as Allocation);
    },
  };
}
