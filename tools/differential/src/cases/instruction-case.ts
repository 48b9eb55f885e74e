import { expand } from 'brace-expansion';
import type { Agreement, Case, Column } from './case';
import { operandTable, THREADS_PER_BLOCK } from './operand-table';
import { isValueType, layoutOf, type ValueType } from './value-types';

/** Bytes of global scratch memory that each thread gets at `%cell`, if its code names that. */
export const CELL_BYTES = 32;

export interface FormOptions extends Agreement {
  /**
   * What to run in place of the bare instruction. Operands are in `%a0`, `%a1`..., and results go
   * in `%d0`, `%d1`... `%row` and `%thread` number the thread in its grid and block; `%p`, `%h`,
   * `%t` and `%w` 0 to 3 are spare registers of 1, 16, 32 and 64 bits. `$op` stands for the
   * opcode, `$T` for its last type and `$B` for the untyped type of that width.
   */
  code?: string;
  /** Text for the module's scope. */
  declarations?: string;
  /** Tells apart cases of the same opcode. */
  label?: string;
  randomRows?: number;
  /** Blocks in each cluster. */
  cluster?: number;
  target?: 'sm_90a';
}

/**
 * A case for each opcode that the braces in `pattern` expand to.
 *
 * The signature reads `results <- operands`. Each word is a type or an operand domain, or `T` for
 * the opcode's last type, `D` for its first, or `W` for the type twice as wide as `T`.
 */
export function forms(pattern: string, signature: string, options: FormOptions = {}): Case[] {
  return expand(pattern).map((opcode) => instructionCase(opcode, signature, options));
}

function instructionCase(opcode: string, signature: string, options: FormOptions): Case {
  const { code, declarations = '', label, randomRows = 128, cluster, ...rest } = options;
  const { target, ...agreement } = rest;
  const header = target ? `.version 8.4\n.target ${target}` : '.version 8.3\n.target sm_90';
  const types = opcode.split('.').filter(isValueType);
  const last = types.at(-1) ?? 'b32';
  const width = 8 * layoutOf(last).bytes;
  const aliases: Record<string, string> = { T: last, D: types[0], W: `${last[0]}${2 * width}` };
  const [results, operands] = signature
    .split('<-')
    .map((side) => (side.match(/\w+/g) ?? []).map((word) => aliases[word] ?? word));

  const { rows, columns: inputs } = operandTable(operands, randomRows);
  const outputs = results.map((name, index) => outputColumn(name, index, rows));
  const registers = [...outputs, ...inputs].map(({ name }) => `%${name}`);
  const body = (code ?? `$op ${registers.join(', ')};`)
    .replaceAll('$op', opcode)
    .replaceAll('$T', last)
    .replaceAll('$B', `b${width}`);
  const args = [...inputs, ...outputs];
  if (body.includes('%cell')) {
    args.push({ role: 'scratch', name: 'cell', type: 'b8', data: Buffer.alloc(rows * CELL_BYTES) });
  }
  return {
    id: label ? `${opcode} (${label})` : opcode,
    ptx: `${header}\n.address_size 64\n${declarations}\n${kernelAround(body, args)}`,
    entry: 'instruction',
    shape: { grid: rows / THREADS_PER_BLOCK, block: THREADS_PER_BLOCK, cluster },
    args,
    rowWise: true,
    ...agreement,
  };
}

function outputColumn(name: string, index: number, rows: number): Column {
  if (!isValueType(name)) throw new Error(`${name} is not a type that a result can have`);
  // A byte's whole register is kept, to show how it was extended.
  const type: ValueType = name !== 'pred' && layoutOf(name).bytes === 1 ? 'b16' : name;
  const poison = Buffer.alloc(rows * layoutOf(type).bytes, 0xcd);
  return { role: 'output', name: `d${index}`, type, data: poison };
}

const registerType = (type: ValueType) => (type === 'pred' ? type : `b${8 * layoutOf(type).bytes}`);

const locate = (name: string, stride: number, into = '%address') =>
  `ld.param.u64 ${into}, [${name}_array]; mad.wide.u32 ${into}, %row, ${stride}, ${into};`;

function prologue({ role, name, type }: Column): string {
  if (role === 'scratch') return `.reg .b64 %${name}; ${locate(name, CELL_BYTES, `%${name}`)}`;
  const declaration = `.reg .${registerType(type)} %${name};`;
  if (role === 'output') return declaration;
  const load =
    type === 'pred'
      ? `ld.global.u8 %h0, [%address]; setp.ne.u16 %${name}, %h0, 0;`
      : `ld.global.${registerType(type)} %${name}, [%address];`;
  return `${declaration} ${locate(name, layoutOf(type).bytes)} ${load}`;
}

function epilogue({ name, type }: Column): string {
  const store =
    type === 'pred'
      ? `selp.u16 %h0, 1, 0, %${name}; st.global.u8 [%address], %h0;`
      : `st.global.${registerType(type)} [%address], %${name};`;
  return `${locate(name, layoutOf(type).bytes)} ${store}`;
}

function kernelAround(body: string, columns: Column[]): string {
  const parameters = columns.map(({ name }) => `.param .u64 ${name}_array`);
  return [
    `.visible .entry instruction(${parameters.join(', ')}) {`,
    '.reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %t<4>, %row, %thread; .reg .b64 %w<4>, %address;',
    'mov.u32 %thread, %tid.x; mov.u32 %row, %ctaid.x;',
    `mad.lo.u32 %row, %row, ${THREADS_PER_BLOCK}, %thread;`,
    ...columns.map(prologue),
    body,
    ...columns.filter(({ role }) => role === 'output').map(epilogue),
    'ret;\n}\n',
  ].join('\n');
}
