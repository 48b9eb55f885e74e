import { Segment } from '../runtime/window';
import type { Definition, NameOperand, StateSpace } from '../syntax/ast';
import type { Emitter } from './emitter';
import { literal, type Words } from './words';

/** Where a named variable or function is. */
export interface SymbolAddress {
  /** Its address in its own state space. A parameter's is also a valid generic address. */
  readonly words: Words;
  /** Where it really lives: a device function's parameters are in local memory. */
  readonly space: Exclude<StateSpace, 'reg' | 'const'>;
}

export function addressOf(c: Emitter, operand: NameOperand, symbol: Definition): SymbolAddress {
  const { program, frame, routine, paramPlaces } = c.fn;
  if (symbol.kind === 'label') return c.unsupported("a label's address");
  if (symbol.kind === 'routine') {
    const address = program.module.functionAddresses.get(symbol);
    if (!address) return c.unsupported(`${symbol.name} is not defined in this module`);
    return { words: [String(address), '0'], space: 'global' };
  }
  const elements = (operand.element ?? 0n) * BigInt((symbol.type.bits >> 3) * symbol.vector);
  const displacement = literal(Number(BigInt.asIntN(48, (operand.offset ?? 0n) + elements)));
  const at = (base: string | number) => `(${base}+${displacement}|0)`;

  if (symbol.space === 'shared') {
    const base = `t.sharedBase+${program.sharedOffset(symbol)}`;
    return { words: [at(base), '0'], space: 'shared' };
  }
  if (symbol.space === 'global' || symbol.space === 'const') {
    const slot = program.module.variableSlots.get(symbol);
    if (slot === undefined) return c.unsupported(`${symbol.name} has no memory in this module`);
    const address = `(t.grid.variables[${slot}]+${displacement})`;
    return { words: [`(${address}|0)`, `(${address}/${2 ** 32}|0)`], space: 'global' };
  }
  const place = paramPlaces.get(symbol);
  if (place !== undefined && routine.isKernel) {
    return { words: [at(place), String(Segment.param)], space: 'param' };
  }
  const base =
    place === undefined ? `frame+${frame.offsetOf(symbol, c.instruction.scope)}` : `a${place}`;
  return {
    words: [at(base), String(symbol.space === 'param' ? Segment.local : 0)],
    space: 'local',
  };
}
