import {
  type Address,
  load,
  locatePlace,
  lowAddress,
  noteWrite,
  readAddress,
  store,
  takeSpace,
} from '../compile/addressing';
import type { Context, Handler } from '../compile/context';
import { perLane, type Words } from '../compile/words';
import { addF32 } from '../numeric/float32';
import { resultF64 } from '../numeric/float64';
import { maxNumber, minNumber } from '../numeric/float-functions';
import { losesUpdate } from '../runtime/defects';
import { noteAcquire } from '../runtime/checks/access-order';
import { Segment } from '../runtime/window';
import { poll } from '../runtime/yielding';
import type { DataType } from '../syntax/types';
import { bitsOf, flushed, valueOf } from './float-values';
import { addWords, choose, extreme, isEqual, isLess } from './integer';
import { skipCacheHints, takeOrdering } from './memory';
import { takeVectorSize } from './move';

const BITWISE = { and: '&', or: '|', xor: '^' };
/** The types of each operation. */
const OPERATIONS = {
  add: /^([us](32|64)|b?f16(x2)?|f32|f64)$/,
  min: /^([us](32|64)|b?f16(x2)?)$/,
  max: /^([us](32|64)|b?f16(x2)?)$/,
  inc: /^u32$/,
  dec: /^u32$/,
  and: /^b(32|64)$/,
  or: /^b(32|64)$/,
  xor: /^b(32|64)$/,
  exch: /^b(32|64|128)$/,
  cas: /^b(16|32|64|128)$/,
};
type Operation = keyof typeof OPERATIONS;

/**
 * Global memory has adders of its own, which flush f32 subnormals and pass an f64 NaN on as it is.
 * Shared memory uses the ordinary instruction.
 */
function addFloats(c: Context, type: DataType, address: Address, old: Words, b: Words): Words {
  let inShared: Words, inGlobal: Words;
  if (type.name === 'f32') {
    inShared = [c.call(addF32, old[0], b[0])];
    inGlobal = [flushed(c, c.call(addF32, flushed(c, old[0], type), flushed(c, b[0], type)), type)];
  } else {
    const [x, y] = [old, b].map((words) => c.temp(valueOf(c, words, type)));
    inShared = c.callWide(resultF64, `${x}+${y}`, ...old, ...b);
    inGlobal = choose(`${y}!==${y}`, b, choose(`${x}!==${x}`, old, inShared));
  }
  if (address.space !== 'generic') return address.space === 'global' ? inGlobal : inShared;
  return choose(`${address.words[1]}===${Segment.shared}`, inShared, inGlobal);
}

function updateHalves(c: Context, operation: Operation, type: DataType, old: Words, b: Words) {
  c.flag('noftz');
  const combine = (...lanes: string[]) => {
    const values = lanes.map((lane) => valueOf(c, [lane], type));
    const pick = operation === 'min' ? minNumber : maxNumber;
    return bitsOf(c, operation === 'add' ? values.join('+') : c.call(pick, ...values), type);
  };
  return [perLane(type, [old[0], b[0]], combine)];
}

function update(c: Context, operation: Operation, type: DataType, old: Words, b: Words): Words {
  if (type.kind === 'float') return updateHalves(c, operation, type, old, b);
  switch (operation) {
    case 'add':
      return addWords(c, old, b).sum;
    case 'min':
    case 'max':
      return extreme(c, operation === 'min', type, old, b);
    case 'inc':
      return [`(${isLess(old, b, type)}?${old[0]}+1|0:0)`];
    case 'dec':
      return [`(${old[0]}===0||${isLess(b, old, type)}?${b[0]}:${old[0]}-1|0)`];
    case 'exch':
      return b;
    case 'cas':
      return choose(c.temp(isEqual(old, b)), c.words(3, type), old);
    default:
      return old.map((word, index) => `(${word}${BITWISE[operation]}${b[index]})`);
  }
}

/** `atom`, and `red`, which is the same without a result. */
export const atomic: Handler = (c) => {
  const hasResult = c.opcode === 'atom';
  const operation = c.required(...(Object.keys(OPERATIONS) as Operation[]));
  const type = c.type(OPERATIONS[operation]);
  const count = takeVectorSize(c);
  skipCacheHints(c);
  takeOrdering(c);
  const address = readAddress(c, hasResult ? 1 : 0, takeSpace(c));
  const size = (count * type.bits) / 8;
  const place = locatePlace(c, address, {
    size,
    strong: true,
    tentative: operation === 'cas',
    reads: true,
    writes: true,
    traced: { needed: operation === 'exch' ? 0 : 1 },
  });
  if (hasResult) c.emit(c.call(noteAcquire, 't'));
  const mayLose = operation === 'add' && c.hasDefect('lost-atomic-update');

  const changes = c.elements(hasResult ? 2 : 1, count).map((element, index) => {
    const skip = (index * type.bits) / 8;
    const old = load(place, type, skip).map((word) => c.temp(word));
    const b = c.words(element, type);
    let updated = /^f(32|64)$/.test(type.name)
      ? addFloats(c, type, address, old, b)
      : update(c, operation, type, old, b);
    if (mayLose) updated = choose(c.temp(c.call(losesUpdate, 't')), old, updated);
    const held = updated.map((word) => c.temp(word));
    return { old, held, skip, unchanged: isEqual(old, held) };
  });
  noteWrite(c, place, () => changes.forEach(({ held, skip }) => store(c, place, type, held, skip)));
  if (!hasResult) return;
  // An atomic in a loop that changed nothing is most likely waiting for a lock or a counter.
  const maySpin = c.fn.mayRepeat && type.kind !== 'float' && !['min', 'max'].includes(operation);
  if (maySpin) c.suspendIf(changes[0].unchanged, poll, lowAddress(address));
  c.elements(0, count).forEach((element, index) => c.set(element, type, changes[index].old));
};
