import { load, type Place, store } from '../compile/addressing';
import { type Context, type Handler, PRED, type Slot } from '../compile/context';
import { addressOf } from '../compile/symbols';
import { findFunction } from '../runtime/stack';
import { raise, SYSTEM_CALLS } from '../runtime/system-calls';
import { exitThread, poll } from '../runtime/yielding';
import type { Label, Operand, Routine } from '../syntax/ast';
import { type DataType, typeNamed } from '../syntax/types';
import { ignoreHint } from './memory';

function labelOf(c: Context, slot: Slot): Label {
  const operand = c.operand(slot);
  const label = c.definition(operand);
  if (label?.kind === 'label') return label;
  return c.malformed(
    operand.kind === 'name' ? `there is no label ${operand.name}` : 'expected a label',
  );
}

const branch: Handler = (c) => {
  c.flag('uni');
  c.jumps.push({ target: c.fn.blockAt(labelOf(c, 0).index) });
};

const branchByIndex: Handler = (c) => {
  c.flag('uni');
  c.required('idx');
  const index = c.word(0);
  const names = labelOf(c, 1).targets ?? c.malformed('expected a list of branch targets');
  c.emit(`if(${index}>>>0>=${names.length})${c.call(raise, 't', c.site, false)}`);
  names.forEach((name, place) => {
    const target = c.fn.blockAt(labelOf(c, { kind: 'name', name }).index);
    c.jumps.push({ condition: `${index}===${place}`, target });
  });
};

const returnFromFunction: Handler = (c) => {
  c.flag('uni');
  c.jumps.push({ target: c.fn.blockAt(c.fn.routine.body?.length ?? 0) });
};

/** One result or argument of a call. Each is passed as an address in the caller's frame. */
interface Passed {
  readonly operand: Operand;
  readonly place: Place;
  readonly size: number;
  /** Set when the operand is a register or a constant, which must be moved through the frame. */
  readonly movedAs?: DataType;
}

function pass(c: Context, operands: readonly Operand[], callee: Routine | undefined): Passed[] {
  const formals = callee ? [...callee.results, ...callee.params] : [];
  let firstSlot: number | undefined;
  return operands.map((operand, index) => {
    const variable = c.definition(operand);
    if (operand.kind === 'name' && variable?.kind === 'variable' && variable.space === 'param') {
      const { words, space } = addressOf(c, operand, variable);
      if (space !== 'local') c.unsupported("passing on a kernel's parameter by name");
      return { operand, place: { window: 't.local', offset: words[0] }, size: variable.size };
    }
    firstSlot ??= c.fn.frame.reserveSlots(c.instruction.scope, operands.length);
    const bits = c.register(operand)?.bits;
    const ownType = bits === 1 ? PRED : typeNamed(`b${bits ?? 64}`);
    const place = { window: 't.local', offset: `(frame+${firstSlot + 16 * index})` };
    return { operand, place, size: 16, movedAs: formals.at(index)?.type ?? ownType };
  });
}

function checkSizes(c: Context, name: string, passed: readonly Passed[], sizes: readonly number[]) {
  if (passed.length !== sizes.length || passed.some(({ size }, index) => size < sizes[index])) {
    c.malformed(`the arguments do not match the declaration of ${name}`);
  }
}

function invocation(c: Context, callee: Routine, passed: readonly Passed[]): string {
  const slots = passed.map(({ place }) => place.offset);
  if (callee.isKernel) c.malformed(`${callee.name} is a kernel`);
  if (callee.body) {
    const sizes = [...callee.results, ...callee.params].map(({ size }) => size);
    checkSizes(c, callee.name, passed, sizes);
    c.fn.resumable = true;
    return `yield*${c.fn.program.nameOf(callee)}(${['t', ...slots].join()})`;
  }
  const system = SYSTEM_CALLS.get(callee.name);
  if (!system) return c.unsupported(`${callee.name} is not defined in this module`);
  checkSizes(c, callee.name, passed, system.slots);
  return c.call(system.run, 't', c.site, ...slots);
}

function indirectInvocation(c: Context, pointer: Slot, passed: readonly Passed[]): string {
  const slots = passed.map(({ place }) => place.offset);
  const { words } = c.register(pointer) ?? c.malformed('the function is not declared');
  const target = c.call(findFunction, 't', c.site, 'functions', slots.length, ...words);
  c.fn.resumable = true;
  return `yield*${target}(${['t', ...slots].join()})`;
}

const call: Handler = (c) => {
  c.flag('uni');
  const listAt = (slot: number) => {
    const operand = c.instruction.operands.at(slot);
    return operand?.kind === 'list' ? operand.items : undefined;
  };
  const targetSlot = listAt(0) ? 1 : 0;
  const [results, args] = [listAt(0) ?? [], listAt(targetSlot + 1) ?? []];
  const definition = c.definition(targetSlot);
  const callee = definition?.kind === 'routine' ? definition : undefined;
  // What may follow the arguments, a prototype or a list of targets, adds nothing.
  c.operand(c.operandCount - 1);
  if (!callee) c.fn.program.allowIndirectCalls(results.length, args.length);

  const passed = pass(c, [...results, ...args], callee);
  for (const { operand, place, movedAs } of passed.slice(results.length)) {
    if (movedAs) store(c, place, movedAs, c.words(operand, movedAs));
  }
  c.emit(callee ? invocation(c, callee, passed) : indirectInvocation(c, targetSlot, passed));
  for (const { operand, place, movedAs } of passed.slice(0, results.length)) {
    if (!movedAs) continue;
    const value = load(place, movedAs);
    c.set(operand, movedAs, movedAs === PRED ? `${value[0]}!==0` : value);
  }
};

const trap: Handler = (c) => c.emit(c.call(raise, 't', c.site, true));

export const CONTROL_HANDLERS: Record<string, Handler> = {
  bra: branch,
  brx: branchByIndex,
  call,
  ret: returnFromFunction,
  // A thread that exits inside a device function is never resumed.
  exit: (c) => (c.fn.routine.isKernel ? returnFromFunction(c) : c.suspend(exitThread)),
  trap,
  brkpt: trap,
  nanosleep: (c) => {
    c.word(0, c.type(/^u32$/));
    c.suspend(poll, 't.polled');
  },
  pmevent: ignoreHint,
  setmaxnreg: ignoreHint,
  // Launches in a stream never overlap here, so there is nothing to wait for or to let start.
  griddepcontrol: (c) => c.required('wait', 'launch_dependents'),
};
