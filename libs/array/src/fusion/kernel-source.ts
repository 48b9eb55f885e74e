import { array, f64, i64, type ParameterType, ptr, scalarTypes } from '@warpline/cuda-core';
import { DTYPES } from '../dtype';
import type { Instruction } from './instructions';
import type { Program, Step } from './program';
import { type Reducer, REDUCERS } from './reducers';
import { BLOCK, DIMENSIONS, entryOf, STATE_BYTES } from './table';
import { Threads } from './threads';
import type { Vector } from './vectors';
import { bitsOf, typeOf, type Value, Writer } from './writer';

export const KERNEL_NAME = 'fused';

/** The elements in a vector: 16 bytes' worth, and more for a reduction, which has no store to overlap. */
export function widthOf({ operands, root, passes }: Program): number {
  const narrowest = Math.min(...[root, ...operands].map(({ dtype }) => DTYPES[dtype].bytes));
  return narrowest < 4 || (narrowest === 4 && passes > 0 && process.env['W8']) ? 8 : 4;
}

const isOperand = ({ operation }: Step) => operation === 'view' || operation === 'address';

/** Writes a program's kernel. It takes the table, the inverses, parts, fault, memory and scalars. */
export function writeKernel(program: Program): { ptx: string; signature: ParameterType[] } {
  const { steps, root } = program;
  const [w, width] = [new Writer(), widthOf(program)];
  const operands = steps.filter(isOperand);
  const scalars = steps.filter(({ operation }) => operation === 'scalar');
  const result = operands.length;
  const threads = new Threads(w, result + 1);
  const ofRow = new Map<Step, Value>();
  const inputsOf = (step: Step) => step.inputs.map((input) => steps[input]);
  const apply = ({ operation, dtype }: Step, inputs: Value[]) =>
    w.apply(operation as Instruction, dtype, ...inputs);

  /** Loops over the row, and gives `use` the elements of the wanted steps. */
  function pass(wanted: Step[], use: (values: Value[][], vector: Vector, out?: string) => void) {
    const needed = new Set(wanted);
    for (const step of needed) if (!step.perRow) inputsOf(step).forEach((input) => needed.add(input));
    const read = operands.filter((step) => needed.has(step) && !step.perRow);
    const slots = [...read.map((step) => operands.indexOf(step)), result];
    threads.eachVector(width, slots, (vector, addresses) => {
      const loads = read.map(({ operation, dtype }, i) => {
        const run = { dtype, address: addresses.get(slots[i]) as string, stride: threads.stride(slots[i]) };
        if (operation === 'view') return vector.load(run);
        return () => vector.addresses(run).map((register) => ({ dtype, register }));
      });
      const values = new Map(read.map((step, i) => [step, loads[i]()]));
      const valuesOf = (step: Step): Value[] => {
        if (step.perRow) return vector.live.map(() => ofRow.get(step) as Value);
        if (!values.has(step)) {
          const inputs = inputsOf(step).map(valuesOf);
          values.set(step, vector.live.map((_, i) => apply(step, inputs.map((input) => input[i]))));
        }
        return values.get(step) as Value[];
      };
      use(wanted.map(valuesOf), vector, addresses.get(result));
    });
  }

  let passes = 0;
  function once(step: Step): Value {
    const { operation, dtype } = step;
    const start = threads.starts[operands.indexOf(step)];
    if (operation === 'view') return w.load(dtype, start);
    if (operation === 'address') return { dtype, register: start };
    if (operation === 'scalar') {
      return w.value(dtype, `ld.param.b${bitsOf(dtype)}`, `[scalar${scalars.indexOf(step)}]`);
    }
    const inputs = inputsOf(step);
    if (!(operation in REDUCERS)) return apply(step, inputs.map((input) => ofRow.get(input) as Value));
    const reduction = REDUCERS[operation as Reducer](w, inputs[0].dtype);
    return threads.reduce(passes++, reduction, (add) =>
      pass(inputs, (values, { live }) => add(reduction.fold(values, live))),
    );
  }

  w.line('ld.param.u64 %fault, [fault]');
  for (const step of steps) if (step.perRow) ofRow.set(step, once(step));
  const last = steps[steps.length - 1];
  if (program.reduces) {
    const bits = w.toBits(ofRow.get(last) as Value);
    const type = `u${DTYPES[root.dtype].bytes * 8}`;
    w.line(`@${threads.leads} st.global.${type} [${threads.starts[result]}], ${bits}`);
  } else {
    pass([last], ([values], vector, address = '') =>
      vector.store({ dtype: root.dtype, address, stride: threads.stride(result) }, values),
    );
  }

  const entries = entryOf(DIMENSIONS, result + 1);
  const pointers = ['parts', 'fault', ...threads.starts.map((_, i) => `memory${i}`)];
  const parameters = [
    `.param .align 8 .b8 table[${8 * entries}]`,
    `.param .align 8 .b8 inverses[${8 * DIMENSIONS}]`,
    ...pointers.map((name) => `.param .u64 ${name}`),
    ...scalars.map(({ dtype }, i) => `.param .${typeOf(dtype)} scalar${i}`),
  ];
  const shared = passes > 0 ? `.shared .align 16 .b8 states[${BLOCK * STATE_BYTES}];` : '';
  const signature = [
    array(i64, entries),
    array(f64, DIMENSIONS),
    ...pointers.map(() => ptr()),
    ...scalars.map(({ dtype }) => scalarTypes[typeOf(dtype).replace('s', 'i') as 'f32']),
  ];
  const ptx = w.finish(KERNEL_NAME, parameters, `.maxntid ${BLOCK}, 1, 1\n{\n${shared}`);
  return { ptx, signature };
}
