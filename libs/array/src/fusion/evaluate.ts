import { type DType, DTYPES } from '../dtype';
import type { Engine } from '../engine/engine';
import type { Storage } from '../engine/storage';
import { type Layout, rowMajor, type Shape, sizeOf } from '../shape';
import { Form, launchFor, unitOf } from './launches';
import { LEAF_WEIGHT, MAX_WEIGHT, Node, type Operation, REDUCTION_WEIGHT } from './node';
import { Program } from './program';
import { HEADER, OFFSETS, STATE_BYTES } from './table';

/** Queues the kernels that write a node's values to memory. Hot path. */
export function write(engine: Engine, node: Node, target: Storage, layout: Layout): void {
  if (sizeOf(node.shape) === 0) return;
  const form = new Form(node, layout);
  const launch = launchFor(engine, form, layout);
  if (launch instanceof Node) {
    evaluate(engine, launch);
    return write(engine, node, target, layout);
  }
  const { checks } = engine;
  const { kernel, table, operands, scalars, stages } = launch;
  const args: unknown[] = [table.bytes, null, null, target.memory];
  for (let i = 0; i < operands.length; i++) {
    const operand = form.nodes[operands[i]];
    args.push(operand.storage ? operand.storage.memory : null);
    table.set(OFFSETS + i, operand.offset * unitOf(operand));
    target.doubt = checks.join(target.doubt, operand.storage?.doubt);
  }
  table.set(OFFSETS + operands.length, layout.offset * DTYPES[node.dtype].bytes);
  for (let i = 0; i < scalars.length; i++) args.push(form.nodes[scalars[i]].value);
  if (launch.checksIndices) [args[2], target.doubt] = checks.open(target.doubt);
  if (stages === 0) {
    kernel.launch(launch.options, ...args);
    return engine.launched();
  }
  const parts = engine.allocate('uint8', launch.states * STATE_BYTES);
  try {
    args[1] = parts.memory;
    for (let stage = 0; stage <= stages; stage++) {
      table.set(HEADER.stage, stage);
      kernel.launch(stage < stages ? launch.options : launch.finalOptions, ...args);
    }
    engine.launched(stages + 1);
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
    evaluate(
      engine,
      inputs.reduce((a, b) => (weigh([b]) > weigh([a]) ? b : a)),
    );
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
