import { type DType, DTYPES, isFloat, isHalf, type Scalar } from '../dtype';
import { CALL, type Instruction, INSTRUCTIONS } from './instructions';
import { inline, link } from './math-library';

/** A register of 32 or 64 bits. A narrower dtype is widened, but holds only values of its own. */
export interface Value {
  readonly register: string;
  readonly dtype: DType;
}

export const bitsOf = (dtype: DType): number => (DTYPES[dtype].bytes === 8 ? 64 : 32);

/** The PTX type that a dtype is computed in. */
export function typeOf(dtype: DType): string {
  return { float: 'f', int: 's', uint: 'u', bool: 'u' }[DTYPES[dtype].kind] + bitsOf(dtype);
}

/** Writes the body of a kernel. */
export class Writer {
  readonly #lines: string[] = [];
  readonly #functions = new Set<string>();
  #names = 0;
  /** Whether short functions are written out where they are used, for speed at the cost of size. */
  inlines = false;

  line(code: string): void {
    this.#lines.push(`${code.replace(/;\s+/g, ';\n')};`);
  }

  /** A new register: `r` has 32 bits, `d` has 64, and `c` is a predicate. */
  register(kind: 'r' | 'd' | 'c'): string {
    return `%${kind}${this.#names++}`;
  }

  /** Writes an instruction, given without its result, and gives the new register that holds that. */
  set(kind: 'r' | 'd' | 'c', opcode: string, ...operands: (string | number)[]): string {
    const result = this.register(kind);
    this.line(`${opcode} ${[result, ...operands].join(', ')}`);
    return result;
  }

  /** Writes `then`, to run only where the predicate holds, and `otherwise` for elsewhere. */
  when(predicate: string, then: () => void, otherwise?: () => void): void {
    const label = `$L${this.#names++}`;
    this.line(`@!${predicate} bra ${label}_else`);
    then();
    if (otherwise) this.line(`bra ${label}_end`);
    this.#lines.push(`${label}_else:`);
    otherwise?.();
    if (otherwise) this.#lines.push(`${label}_end:`);
  }

  /** Writes a loop whose counter, of 32 or 64 bits, goes from `start` while it is below `end`. */
  loop(bits: 32 | 64, range: (string | number)[], body: (counter: string) => void): void {
    const [start, end, step] = range;
    const counter = this.set(bits === 64 ? 'd' : 'r', `mov.b${bits}`, start);
    const label = `$L${this.#names++}`;
    this.#lines.push(`${label}:`, '.pragma "nounroll";');
    this.when(this.set('c', `setp.lt.s${bits}`, counter, end), () => {
      body(counter);
      this.line(`add.s${bits} ${counter}, ${counter}, ${step}; bra ${label}`);
    });
  }

  /** As `set`, for a value of a dtype. */
  value(dtype: DType, opcode: string, ...operands: (string | number)[]): Value {
    return { dtype, register: this.set(bitsOf(dtype) === 64 ? 'd' : 'r', opcode, ...operands) };
  }

  constant(dtype: DType, value: Scalar): Value {
    const bytes = Buffer.alloc(bitsOf(dtype) / 8);
    if (isFloat(dtype)) bytes[bytes.length === 8 ? 'writeDoubleBE' : 'writeFloatBE'](Number(value));
    const literal = isFloat(dtype) ? `0x${bytes.toString('hex')}` : `${value}`;
    return this.value(dtype, `mov.b${bitsOf(dtype)}`, literal);
  }

  assign(to: Value, from: Value): void {
    this.line(`mov.b${bitsOf(to.dtype)} ${to.register}, ${from.register}`);
  }

  /** Writes an operation, and rounds or wraps its result as storing it would. */
  apply(instruction: Instruction, dtype: DType, ...inputs: Value[]): Value {
    const [first] = inputs;
    if (instruction === 'cast') return this.cast(first, dtype);
    if (instruction === 'bitcast') return this.fromBits(dtype, this.toBits(first));
    if (instruction === 'gather') return this.load(dtype, first.register);
    const [type, bits] = [typeOf(first.dtype), bitsOf(first.dtype)];
    const entry = INSTRUCTIONS[instruction];
    const template = typeof entry === 'string' ? entry : entry[type[0] as 'f' | 's' | 'u'];
    const result = this.register(bitsOf(dtype) === 64 ? 'd' : 'r');
    const registers = [result, ...inputs.map(({ register }) => register)];
    const fill = (_: string, key: string) => ({ t: type, n: `${bits}` })[key] ?? registers[+key];
    if (template === CALL) this.#call(`${instruction}_${type}`, bits, registers);
    else this.line(template.replace(/\$([\dtn])/g, fill));
    const exact = dtype === 'bool' || /^(where|maximum|minimum)$/.test(instruction);
    return exact ? { dtype, register: result } : this.#narrow({ dtype, register: result });
  }

  cast(value: Value, dtype: DType): Value {
    if (dtype === 'bool')
      return this.apply('notEqual', dtype, value, this.constant(value.dtype, 0));
    const [from, to] = [typeOf(value.dtype), typeOf(dtype)];
    if (from === to) return this.#narrow({ dtype, register: value.register });
    // In one step, since rounding to float32 first could round twice.
    if (dtype === 'float16' && from === 'f64') return this.fromBits(dtype, this.#toHalf(value));
    const toFloat = from === 'f32' ? '' : '.rn';
    const rounding = isFloat(dtype) ? toFloat : isFloat(value.dtype) ? '.rzi' : '';
    return this.#narrow(this.value(dtype, `cvt${rounding}.${to}.${from}`, value.register));
  }

  load(dtype: DType, address: string): Value {
    return this.fromBits(dtype, this.loadBits(dtype, address));
  }

  loadBits(dtype: DType, address: string): string {
    return this.value(dtype, `ld.global.nc.u${DTYPES[dtype].bytes * 8}`, `[${address}]`).register;
  }

  /** The value that is stored as the low bits of a register. The others may be anything. */
  fromBits(dtype: DType, register: string): Value {
    const { kind, bytes } = DTYPES[dtype];
    if (bytes >= 4) return { dtype, register };
    if (dtype === 'bfloat16') return this.value(dtype, 'shl.b32', register, 16);
    if (dtype === 'float16') {
      this.line(`cvt.u16.u32 %t16, ${register}`);
      return this.value(dtype, 'cvt.f32.f16', '%t16');
    }
    if (kind === 'int') return this.value(dtype, 'bfe.s32', register, 0, bytes * 8);
    const low = this.value(dtype, 'and.b32', register, 256 ** bytes - 1);
    return kind === 'bool' ? this.value(dtype, 'min.u32', low.register, 1) : low;
  }

  /** A register whose low bits are the value as it is stored. */
  toBits(value: Value): string {
    if (value.dtype === 'bfloat16') return this.set('r', 'shr.u32', value.register, 16);
    return value.dtype === 'float16' ? this.#toHalf(value) : value.register;
  }

  /** The whole module. Its PTX is for sm_70, which every supported device and the simulator run. */
  finish(name: string, parameters: string[], declarations: string): string {
    const count = `<${this.#names}>`;
    return `.version 8.0\n.target sm_70\n.address_size 64\n${link(this.#functions)}
.visible .entry ${name}(\n${parameters.join(',\n')}\n)\n${declarations}
.reg .pred %p, %q, %c${count};\n.reg .b16 %t16;
.reg .b32 %t32, %r${count};\n.reg .b64 %t64, %fault, %d${count};
${this.#lines.join('\n')}\nret;\n}\n`;
  }

  #toHalf({ register, dtype }: Value): string {
    this.line(`cvt.rn.f16.${typeOf(dtype)} %t16, ${register}`);
    return this.set('r', 'cvt.u32.u16', '%t16');
  }

  #narrow(value: Value): Value {
    const { dtype, register } = value;
    if (!isHalf(dtype)) return this.fromBits(dtype, register);
    if (dtype === 'float16') return this.fromBits(dtype, this.#toHalf(value));
    // To nearest even. The instruction for it needs sm_80.
    this.line(`bfe.u32 %t32, ${register}, 16, 1; add.u32 %t32, %t32, ${register};
      add.u32 %t32, %t32, 0x7fff; setp.nan.f32 %p, ${register}, ${register};
      @%p mov.b32 %t32, 0x7fc00000`);
    return this.value(dtype, 'and.b32', '%t32', '0xffff0000');
  }

  #call(name: string, bits: number, registers: string[]): void {
    const block = this.inlines && inline(name, registers, this.#names++);
    if (block) return void this.#lines.push(block);
    const [result, ...inputs] = registers;
    this.#functions.add(name);
    const names = inputs.map((_, i) => `in${i}`);
    const passed = inputs.map(
      (input, i) => `.param .b${bits} in${i}; st.param.b${bits} [in${i}], ${input};`,
    );
    this.#lines.push(
      `{\n${passed.join('\n')}\n.param .b${bits} out;`,
      `call (out), ${name}, (${names.join(', ')});\nld.param.b${bits} ${result}, [out];\n}`,
    );
  }
}
