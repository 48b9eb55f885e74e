import type { Context, Kernel, LaunchOptions } from '@warpline/cuda-core';
import { DTYPES } from '../dtype';
import type { Engine } from '../engine/engine';
import type { Layout } from '../shape';
import { arrange } from './geometry';
import { KERNEL_NAME, writeKernel } from './kernel-source';
import type { Node } from './node';
import { Program } from './program';
import { BLOCK, type Table } from './table';

/** All that can be worked out once for every graph of nodes that has the same form. */
export interface Launch {
  readonly kernel: Kernel;
  readonly options: LaunchOptions;
  /** For the last launch over rows that are split among blocks. */
  readonly finalOptions: LaunchOptions;
  readonly table: Table;
  /** Which of the graph's nodes are the kernel's operands and scalars. */
  readonly operands: readonly number[];
  readonly scalars: readonly number[];
  readonly checksIndices: boolean;
  /** The passes that take a launch each, and the states that they leave for one another. */
  readonly stages: number;
  readonly states: number;
}

/** A graph's operations, shapes and strides as a flat list. It leaves out memory, offsets and scalars. */
export class Form {
  readonly nodes: Node[] = [];
  readonly tokens: number[] = [];
  hash = 0;

  constructor(root: Node, { strides }: Layout) {
    this.#visit(root);
    this.#addAll(strides);
  }

  matches(tokens: readonly number[]): boolean {
    for (let i = 0; i < tokens.length; i++) if (tokens[i] !== this.tokens[i]) return false;
    return tokens.length === this.tokens.length;
  }

  #visit(node: Node): void {
    const { operation, dtype, inputs, axes } = node;
    const seen = this.nodes.indexOf(node);
    if (seen >= 0) return this.#add(-1 - seen);
    this.nodes.push(node);
    this.#add(idOf(operation) * 256 + idOf(dtype));
    this.#addAll(node.shape);
    if (axes) this.#addAll(axes);
    if (inputs.length > 0) for (let i = 0; i < inputs.length; i++) this.#visit(inputs[i]);
    else this.#addAll(node.strides);
    if (operation === 'address') this.#add(unitOf(node));
  }

  #addAll(values: readonly number[]): void {
    this.#add(values.length);
    for (let i = 0; i < values.length; i++) this.#add(values[i]);
  }

  #add(value: number): void {
    this.tokens.push(value);
    this.hash = (Math.imul(this.hash, 0x2f0b4c47) + value) & 0x3fffffff;
  }
}

const ids = new Map<string, number>();

function idOf(name: string): number {
  return ids.get(name) ?? ids.set(name, ids.size).size - 1;
}

/** The bytes that an operand's offset and strides count. */
export const unitOf = ({ storage }: Node): number => (storage ? storage.memory.type.bytes : 1);

interface Loaded {
  readonly kernel: Kernel;
  /** How many of its blocks fill the device. */
  readonly resident: number;
}

const MAX_REMEMBERED = 4096;
const kernelsOf = new WeakMap<Context, Map<string, Loaded>>();
const launchesOf = new WeakMap<Engine, Map<number, { tokens: number[]; launch: Launch }>>();

function kernelFor(engine: Engine, program: Program) {
  const { context } = engine;
  const kernels = kernelsOf.get(context) ?? new Map<string, Loaded>();
  let found = kernels.get(program.key);
  if (!found) {
    const { ptx, signature } = writeKernel(program);
    const kernel = engine.load(ptx).kernel(KERNEL_NAME, signature);
    found = { kernel, resident: kernel.occupancy({ block: BLOCK }) * context.sms };
    kernelsOf.set(context, kernels.set(program.key, found));
  }
  return found;
}

function prepare(engine: Engine, program: Program, { nodes }: Form, result: Layout): Launch {
  const { kernel, resident } = kernelFor(engine, program);
  const units = [...program.operands.map(unitOf), DTYPES[program.root.dtype].bytes];
  const { table, rows, block, blocks, splits } = arrange(program, result, units, resident);
  const { stream } = engine;
  const stages = splits > 1 ? program.passes : 0;
  return {
    kernel,
    options: { grid: [blocks, splits], block, stream },
    finalOptions: { grid: [blocks, program.reduces ? 1 : splits], block, stream },
    table,
    operands: program.operands.map((node) => nodes.indexOf(node)),
    scalars: program.scalars.map((node) => nodes.indexOf(node)),
    checksIndices: program.checksIndices,
    stages,
    states: stages * rows * splits,
  };
}

/** How to launch a graph's kernel, or else a reduction that must be evaluated first. Hot path. */
export function launchFor(engine: Engine, form: Form, result: Layout): Launch | Node {
  let launches = launchesOf.get(engine);
  const known = launches?.get(form.hash);
  if (known && form.matches(known.tokens)) return known.launch;
  const program = new Program(form.nodes[0]);
  if (program.before.length > 0) return program.before[0];
  const launch = prepare(engine, program, form, result);
  if (!launches || launches.size >= MAX_REMEMBERED) launchesOf.set(engine, (launches = new Map()));
  launches.set(form.hash, { tokens: form.tokens, launch });
  return launch;
}
