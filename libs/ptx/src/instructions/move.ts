import { SEGMENTS, takeSpace } from '../compile/addressing';
import { B64, type Context, type Handler, PRED, U32 } from '../compile/context';
import type { Words } from '../compile/words';
import { RANK_SHIFT } from '../runtime/block';
import { Segment } from '../runtime/window';
import type { Operand } from '../syntax/ast';
import { type DataType, TYPES } from '../syntax/types';

export const STORABLE = /^([bus](8|16|32|64)|b128|f16(x2)?|f32|f64)$/;
const ADDRESSES = /^u(32|64)$/;

export function takeVectorSize(c: Context): number {
  return c.pick({ v2: 2, v4: 4, v8: 8 }) ?? 1;
}

function partType(c: Context, whole: DataType, parts: readonly Operand[]): DataType {
  const type = TYPES.get(`b${whole.bits / parts.length}`);
  return type ?? c.malformed(`a .${whole.name} cannot have ${parts.length} parts`);
}

function pack(c: Context, type: DataType, parts: readonly Operand[]): Words {
  const part = partType(c, type, parts);
  const values = parts.flatMap((operand) => c.words(operand, part));
  if (part.bits >= 32) return values;
  const words: string[][] = Array.from({ length: Math.ceil(type.bits / 32) }, () => []);
  values.forEach((value, i) =>
    words[(i * part.bits) >> 5].push(`${value}<<${(i * part.bits) & 31}`),
  );
  return words.map((pieces) => `(${pieces.join('|')})`);
}

function unpack(c: Context, type: DataType, parts: readonly Operand[], whole: Words): void {
  const part = partType(c, type, parts);
  const held = whole.map((word) => c.temp(word));
  parts.forEach((operand, index) => {
    const start = index * part.bits;
    const words = held.slice(start >> 5);
    c.set(operand, part, part.bits < 32 ? `(${words[0]}>>${start & 31})` : words);
  });
}

const move: Handler = (c) => {
  const count = takeVectorSize(c);
  const type = c.flag('pred') ? PRED : c.type(STORABLE);
  if (count > 1) {
    const values = c.elements(1, count).map((item) => c.words(item, type).map((w) => c.temp(w)));
    return c.elements(0, count).forEach((item, index) => c.set(item, type, values[index]));
  }
  const [destinations, sources] = [c.elements(0), c.elements(1)];
  const value = sources.length === 1 ? c.words(sources[0], type) : pack(c, type, sources);
  if (destinations.length === 1) c.set(destinations[0], type, value);
  else unpack(c, type, destinations, value);
};

const convertAddress: Handler = (c) => {
  const toSpace = c.flag('to');
  const space = takeSpace(c);
  if (space === 'generic') c.unsupported();
  const type = c.type(/^u64$/);
  const [low, high] = c.words(1, type);
  const segment = SEGMENTS[space];
  // Global and parameter addresses are already generic.
  const isKept = segment === undefined || space === 'param';
  c.set(0, type, [low, isKept ? high : String(toSpace ? 0 : segment)]);
};

const isInSpace: Handler = (c) => {
  const isConst = c.instruction.modifiers.includes('const');
  const space = takeSpace(c);
  const [low, high] = c.words(1, B64);
  const segment = SEGMENTS[space];
  let test = `${high}===${segment}`;
  if (space === 'shared') test += `&&${low}>>>${RANK_SHIFT}===t.block.rank`;
  if (space === 'generic') c.unsupported();
  if (space === 'global') {
    const inConst = c.fn.program.module.syntax.variables.flatMap(({ variable }, slot) => {
      if (!isConst || variable.space !== 'const') return [];
      const offset = `(${high}*${2 ** 32}+(${low}>>>0)-t.grid.variables[${slot}])`;
      return `${offset}>=0&&${offset}<${variable.size}`;
    });
    const isGlobal = `${high}!==${Segment.shared}&&${high}!==${Segment.local}`;
    test = isConst ? ['false', ...inConst].join('||') : isGlobal;
  }
  c.set(0, PRED, test);
};

const mapToBlock: Handler = (c) => {
  c.flag('shared::cluster');
  const type = c.type(ADDRESSES);
  const [low, ...rest] = c.words(1, type);
  c.set(0, type, [`(${low}&${2 ** RANK_SHIFT - 1}|${c.word(2)}<<${RANK_SHIFT})`, ...rest]);
};

const rankOfAddress: Handler = (c) => {
  c.flag('shared::cluster');
  c.set(0, U32, `(${c.word(1, c.type(ADDRESSES))}>>>${RANK_SHIFT})`);
};

export const MOVE_HANDLERS: Record<string, Handler> = {
  mov: move,
  cvta: convertAddress,
  isspacep: isInSpace,
  mapa: mapToBlock,
  getctarank: rankOfAddress,
};
