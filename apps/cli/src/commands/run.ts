import { open, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { type Context, type Module, ptr, u8 } from '@warpline/cuda-core';
import { type BackendOptions, addBackendFlags, backendTitle, openBackend } from '../backend';
import type { CommandDefinition } from '../command';
import { byteSize, dimensions, repeated } from '../flag-values';
import { readInput } from '../input-file';
import { assertWritable, writeOutputs } from '../output-file';
import { type DeviceBytes, readBack } from '../read-back';
import { printable, size } from '../terminal';
import { type KernelArgument, kernelArgument } from './kernel-argument';

interface RunOptions extends BackendOptions {
  readonly kernel: string;
  readonly grid?: [number, number, number];
  readonly block?: [number, number, number];
  readonly shared?: number;
  readonly arg?: KernelArgument[];
}

async function loadCode(context: Context, fileName: string, kernel: string): Promise<Module> {
  const code = await readInput(fileName);
  if (!/\.cu$/i.test(fileName)) return context.loadModule(code);
  // Asking NVRTC for the name lets C++ kernels and templates be named as they are written.
  const nameExpressions = kernel.startsWith('_Z') ? [] : [kernel];
  return context.compile(code, { fileName, nameExpressions });
}

async function uploadFile(context: Context, path: string): Promise<DeviceBytes> {
  const stats = await stat(path);
  // A pipe has no size, and cannot be read at an offset.
  if (!stats.isFile()) return context.upload(await readInput(path));
  await using file = await open(path);
  const into = context.alloc(u8, stats.size);
  await context.readFile([{ fd: file.fd, fileOffset: 0, into }]);
  return into;
}

/** Turns arguments into a signature and values. The context owns the memory that this allocates. */
async function prepare(context: Context, args: readonly KernelArgument[]) {
  const signature = args.map((arg) => (arg.kind === 'scalar' ? arg.type : ptr()));
  const values: (number | bigint | DeviceBytes)[] = [];
  const outputs: { path: string; memory: DeviceBytes }[] = [];
  for (const arg of args) {
    if (arg.kind === 'scalar') {
      values.push(arg.value);
      continue;
    }
    const { kind, path } = arg;
    const memory = kind === 'out' ? context.zeros(u8, arg.bytes) : await uploadFile(context, path);
    values.push(memory);
    if (kind === 'in') continue;
    await assertWritable(path);
    outputs.push({ path, memory });
  }
  await context.synchronize();
  return { signature, values, outputs };
}

/** `warpline run` */
export const runCommand: CommandDefinition<RunOptions> = {
  name: 'run',
  summary: 'Run one kernel of a .ptx, .cubin or .cu file',
  runsUserKernels: true,
  configure(command) {
    command
      .argument('<file>', 'PTX, a cubin, a fatbin, or CUDA C++ in a .cu file')
      .requiredOption('--kernel <name>', 'the kernel to run')
      .option('--grid <x[,y,z]>', 'how many blocks (default: 1)', dimensions)
      .option('--block <x[,y,z]>', 'how many threads in a block (default: 1)', dimensions)
      .option('--shared <bytes>', 'dynamic shared memory for each block', byteSize)
      .option(
        '--arg <arg>',
        'one for each parameter: f32:2.5, i32:7, in:FILE, out:FILE:BYTES or inout:FILE',
        repeated(kernelArgument),
      );
    addBackendFlags(command);
  },
  async run(options) {
    const { kernel: name, grid = 1, block = 1, shared: sharedBytes } = options;
    const cuda = openBackend(options);
    await using context = cuda.device(0).primaryContext();
    const module = await loadCode(context, options.operand, name);
    const { signature, values, outputs } = await prepare(context, options.arg ?? []);
    const kernel = module.kernel(name, signature);

    const began = performance.now();
    kernel.launch({ grid, block, sharedBytes }, ...values);
    await context.synchronize();
    const seconds = (performance.now() - began) / 1000;

    await writeOutputs(outputs.map(({ path, memory }) => ({ path, content: readBack(memory) })));
    const written = outputs.map(({ path, memory }) => ({
      path: resolve(path),
      bytes: memory.bytes,
    }));
    const lines = [
      `Ran ${name} on ${backendTitle(cuda)} in ${(seconds * 1000).toFixed(3)} ms.`,
      ...outputs.map(({ path, memory }) => `Wrote ${path} (${size(memory.bytes)}).`),
    ];
    return {
      report: { backend: cuda.backend, kernel: name, seconds, outputs: written },
      text: () => lines.map(printable).join('\n'),
    };
  },
};
