// What ptxas refuses although it could be given a meaning. Handlers refuse what has none.
import type { Context } from '../compile/context';
import type { Operand } from '../syntax/ast';
import type { DataType } from '../syntax/types';

const ILLEGAL: readonly (readonly [form: RegExp, reason: string])[] = [
  [/^mov\.[bsu]8$|^(mov|ldu?|st)\b.*\.b?f16(x2)?$/, 'it does not take this type'],
  [/^ld\b(?!.*\.global).*\.nc\b/, '.nc needs .global'],
  [/^(ld|st)\b(?!.*\.(cta|cluster|gpu|sys)\b).*\.(relaxed|acquire|release)\b/, 'it needs a scope'],
  [/^ld\b.*\.(release|acq_rel)\b|^(st|red)\b.*\.(acquire|acq_rel)\b/, 'it has no such ordering'],
  [/^(atom|red)\b.*\.(local|const|param)\b/, 'it needs global or shared memory'],
  [/^(atom|red)\b.*\.add\b.*\.s64$/, 'it adds .u64, not .s64'],
  [/^red\b.*\.(exch|cas)\b/, 'only atom has this operation'],
];

/** Refuses an opcode with these modifiers, as `name` spells them. */
export function checkForm(c: Context, name: string, target: number, version: number): void {
  const [, reason] = ILLEGAL.find(([form]) => form.test(name)) ?? [];
  if (reason) c.malformed(`${name} is not allowed: ${reason}`);
  if (/^(shfl|vote)\b(?!.*\.sync)/.test(name) && target >= 70 && version >= 6.4) {
    c.malformed(`${name} needs .sync on sm_70 and later`);
  }
}

/** Only these take a register that is wider than their type. */
const WIDENS = new Set(['ld', 'ldu', 'st', 'cvt']);

/** Refuses an operand that is not of a type which the instruction names. */
export function checkOperand(c: Context, operand: Operand, type: DataType): void {
  if (!c.instruction.modifiers.includes(type.name)) return;
  const isFloat = type.kind === 'float';
  if (operand.kind === 'constant') {
    const isInteger = operand.constant.kind === 'integer';
    if (type.kind === 'bits' || isInteger !== isFloat) return;
    c.malformed(`a .${type.name} cannot be ${isInteger ? 'an integer' : 'a float'} constant`);
  }
  const variable = c.definition(operand);
  if (operand.kind !== 'name' || variable?.kind !== 'variable' || variable.space !== 'reg') return;
  const { kind, bits, name } = variable.type;
  const isOfKind = kind === 'bits' || type.kind === 'bits' || (kind === 'float') === isFloat;
  if (isOfKind && (bits === type.bits || WIDENS.has(c.opcode))) return;
  c.malformed(`register ${operand.name} is a .${name}, not a .${type.name}`);
}
