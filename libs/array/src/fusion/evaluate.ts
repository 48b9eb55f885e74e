import type { Context, Kernel } from '@warpline/cuda-core';
import type { DType } from '../dtype';
import type { Engine } from '../engine/engine';
import type { Storage } from '../engine/storage';
import { type Layout, rowMajor, type Shape, sizeOf } from '../shape';
import { Geometry } from './geometry';
import { KERNEL_NAME, writeKernel } from './kernel-source';
import { widthsOf } from './passes';
import { LEAF_WEIGHT, MAX_WEIGHT, Node, type Operation, REDUCTION_WEIGHT } from './node';
import { Program } from './program';
import { BLOCK, DIMENSIONS, entryOf, HEADER, STATE_BYTES } from './table';

interface Compiled {
  readonly kernel: Kernel;
  readonly geometry: Geometry;
}

const caches = new WeakMap<Context, Map<string, Compiled>>();

function compile(engine: Engine, program: Program): Compiled {
  let cache = caches.get(engine.context);
  if (!cache) caches.set(engine.context, (cache = new Map()));
  let compiled = cache.get(program.key);
  if (!compiled) {
    const { ptx, signature } = writeKernel(program);
    const kernel = engine.load(ptx).kernel(KERNEL_NAME, signature);
    const table = new Array<number>(entryOf(DIMENSIONS, program.operands.length + 1)).fill(0);
    const inverses = new Array<number>(DIMENSIONS).fill(0);
    const resident = kernel.occupancy({ block: BLOCK }) * engine.context.sms;
    compiled = { kernel, geometry: new Geometry(table, inverses, widthsOf(program), resident) };
    cache.set(program.key, compiled);
  }
  return compiled;
}

/** Queues the kernels that write a node's values to memory. Hot path. */
export function write(engine: Engine, node: Node, target: Storage, layout: Layout): void {
  if (sizeOf(node.shape) === 0) return;
  let program = new Program(node);
  while (program.before.length > 0) {
    evaluate(engine, program.before[0]);
    program = new Program(node);
  }
  const { kernel, geometry } = compile(engine, program);
  const { stream, checks } = engine;
  const { passes } = program;
  geometry.arrange(program, layout);
  const { table, rows, block, blocks, splits } = geometry;
  const args: unknown[] = [table, geometry.inverses, null, null];
  for (const { storage } of program.operands) {
    args.push(storage ? storage.memory : null);
    target.doubt = checks.join(target.doubt, storage?.doubt);
  }
  args.push(target.memory, ...program.scalars);
  if (program.checksIndices) [args[3], target.doubt] = checks.open(target.doubt);
  if (passes === 0 || splits === 1) {
    kernel.launch({ grid: [blocks, splits], block, stream }, ...args);
    return engine.launched();
  }
  const parts = engine.allocate('uint8', passes * rows * splits * STATE_BYTES);
  try {
    args[2] = parts.memory;
    for (let stage = 0; stage <= passes; stage++) {
      table[HEADER.stage] = stage;
      const shares = stage === passes && program.reduces ? 1 : splits;
      kernel.launch({ grid: [blocks, shares], block, stream }, ...args);
    }
    engine.launched(passes + 1);
  } finally {
    parts.release();
  }
}

/** Makes a node a view, by queuing the kernels that compute it. */
export function evaluate(engine: Engine, node: Node): Storage {
  if (node.operation === 'view') return node.storage as Storage;
  const layout = { offset: 0, strides: rowMajor(node.shape) };
  const storage = engine.allocate(node.dtype, sizeOf(node.shape));
  storage.references++;
  try {
    write(engine, node, storage, layout);
    node.become(storage, layout);
    return storage;
  } finally {
    storage.release();
  }
}

/** The weight of some nodes, counting once what they share. */
function weigh(nodes: readonly Node[]): number {
  const all = new Set(nodes);
  let weight = 0;
  for (const { inputs, axes, operation } of all) {
    inputs.forEach((input) => all.add(input));
    const leaf = operation === 'view' || operation === 'address';
    weight += axes ? REDUCTION_WEIGHT : leaf ? LEAF_WEIGHT : 1;
  }
  return weight;
}

/** Records an operation. Where it would make too large a kernel, its inputs are evaluated first. */
export function record(
  engine: Engine,
  operation: Operation,
  dtype: DType,
  shape: Shape,
  inputs: readonly Node[],
  axes?: readonly number[],
): Node {
  const own = axes ? REDUCTION_WEIGHT : 1;
  let weight = own;
  for (const input of inputs) weight += input.weight;
  while (weight > MAX_WEIGHT && (weight = own + weigh(inputs)) > MAX_WEIGHT) {
    evaluate(engine, inputs.reduce((a, b) => (weigh([b]) > weigh([a]) ? b : a)));
  }
  const node = new Node(operation, dtype, shape, inputs);
  node.axes = axes;
  node.weight = weight;
  return node;
}

/** The programs that evaluating a node would run, in order, each as its steps. */
export function plan(node: Node): string[] {
  const copies = new Map<Node, Node>();
  const copy = (of: Node): Node => {
    const made = copies.get(of) ?? new Node(of.operation, of.dtype, of.shape, of.inputs.map(copy));
    made.axes = of.axes;
    return copies.set(of, made).get(of) as Node;
  };
  const run = (root: Node): string[] => {
    const { before, key } = new Program(root);
    if (before.length > 0) return [...run(before[0]), ...run(root)];
    Object.assign(root, { operation: 'view', inputs: [], axes: undefined });
    const steps = key.split('\n').slice(0, -1);
    return [steps.map((step, i) => `%${i} = ${step}`).join('\n')];
  };
  return node.operation === 'view' ? [] : run(copy(node));
}
