import { array, type ParameterType, ptr, scalarTypes, u8 } from '@warpline/cuda-core';
import { DTYPES } from '../dtype';
import type { Instruction } from './instructions';
import { isOperand, Passes } from './passes';
import type { Program, Step } from './program';
import { type Reducer, REDUCERS } from './reducers';
import { BLOCK, DIMENSIONS, entryOf, STATE_BYTES } from './table';
import { Threads } from './threads';
import { bitsOf, typeOf, type Value, Writer } from './writer';

export const KERNEL_NAME = 'fused';

/** Writes a program's kernel. It takes the table, parts, fault, result, operands and scalars. */
export function writeKernel(program: Program): { ptx: string; signature: ParameterType[] } {
  const { steps, root } = program;
  const w = new Writer();
  const operands = steps.filter(isOperand);
  const scalars = steps.filter(({ operation }) => operation === 'scalar');
  const result = operands.length;
  const threads = new Threads(w, result + 1);
  const passes = new Passes(w, threads, program);
  const { ofRow } = passes;

  let pass = 0;
  function once(step: Step): Value {
    const { operation, dtype } = step;
    const start = threads.starts[operands.indexOf(step)];
    if (operation === 'view') return w.load(dtype, start);
    if (operation === 'address') return { dtype, register: start };
    if (operation === 'scalar') {
      return w.value(dtype, `ld.param.b${bitsOf(dtype)}`, `[scalar${scalars.indexOf(step)}]`);
    }
    const inputs = passes.inputsOf(step);
    if (!(operation in REDUCERS)) {
      return w.apply(
        operation as Instruction,
        dtype,
        ...inputs.map((input) => ofRow.get(input) as Value),
      );
    }
    const reduction = REDUCERS[operation as Reducer](w, inputs[0].dtype);
    return threads.reduce(pass++, reduction, (add) =>
      passes.write(inputs, (values, live) => add(reduction.fold(values, live))),
    );
  }

  w.line('ld.param.u64 %fault, [fault]');
  for (const step of steps) if (step.perRow) ofRow.set(step, once(step));
  const last = steps[steps.length - 1];
  if (program.reduces) {
    const bits = w.toBits(ofRow.get(last) as Value);
    const type = `u${DTYPES[root.dtype].bytes * 8}`;
    w.line(`@${threads.leads} st.global.${type} [${threads.starts[result]}], ${bits}`);
  } else passes.write([last]);

  const entries = entryOf(DIMENSIONS, result + 1);
  const pointers = ['parts', 'fault', ...[result, ...operands.keys()].map((i) => `memory${i}`)];
  const parameters = [
    `.param .align 8 .b8 table[${8 * entries}]`,
    ...pointers.map((name) => `.param .u64 ${name}`),
    ...scalars.map(({ dtype }, i) => `.param .${typeOf(dtype)} scalar${i}`),
  ];
  const shared = pass > 0 ? `.shared .align 16 .b8 states[${BLOCK * STATE_BYTES}];` : '';
  const signature = [
    array(u8, 8 * entries),
    ...pointers.map(() => ptr()),
    ...scalars.map(({ dtype }) => scalarTypes[typeOf(dtype).replace('s', 'i') as 'f32']),
  ];
  const ptx = w.finish(KERNEL_NAME, parameters, `.maxntid ${BLOCK}, 1, 1\n{\n${shared}`);
  return { ptx, signature };
}
