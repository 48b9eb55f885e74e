import { checkAvailable } from '../instructions/availability';
import { HANDLERS } from '../instructions/handlers';
import { enterFrame } from '../runtime/stack';
import { pause } from '../runtime/yielding';
import type { Instruction, Routine, Variable } from '../syntax/ast';
import { load, type Place, store } from './addressing';
import { Context, PRED } from './context';
import { contractProducts } from './contraction';
import { emitControlFlow, type Jump } from './control-flow';
import { FunctionBuilder } from './function-builder';
import { outline } from './outline';
import { hoist, type ProgramBuilder } from './program-builder';
import { ValueFlow } from './value-flow';

/** In instructions. A shorter kernel runs faster whole, as does a longer one that never waits. */
const OUTLINED_ABOVE = 100;
/** Special registers that are the same in a whole block. */
const UNIFORM = /\bt\.(block\.[xyz]\b|grid\.(threads|blocks)\[\d\])/g;

interface Compiled {
  readonly code: readonly string[];
  readonly jumps: readonly Jump[];
}

function compileInstruction(
  fn: FunctionBuilder,
  instruction: Instruction,
  index: number,
  isStandIn: boolean,
): Compiled {
  const c = new Context(fn, instruction, index);
  if (fn.program.module.syntax.addressBits !== 64) c.unsupported('it needs .address_size 64');
  const guard = instruction.guard && c.word(instruction.guard, PRED);
  const handler = HANDLERS.get(instruction.opcode) ?? c.unsupported();
  if (fn.flow) fn.flow.compile(c, () => handler(c));
  else handler(c);
  c.finish();
  if (!isStandIn) checkAvailable(c);
  const code = c.statements;
  if (c.jumps.length > 0) fn.blockAt(index + 1);
  if (!guard) return { code, jumps: c.jumps };
  const jumps = c.jumps.map(({ condition, target }) => ({
    condition: condition ? `${guard}&&${condition}` : guard,
    target,
  }));
  return { code: code.length > 0 ? [`if(${guard}){${code.join('')}}`] : [], jumps };
}

/** Moves `.reg` parameters from, or results to, the caller's slots in local memory. */
function moveRegisters(fn: FunctionBuilder, variables: readonly Variable[], isEntry: boolean) {
  const { scope, position, body = [] } = fn.routine;
  const instruction = { opcode: '.func', modifiers: [], operands: [], scope, position };
  const c = new Context(fn, instruction, isEntry ? 0 : body.length);
  for (const variable of variables.filter(({ space }) => space === 'reg')) {
    if (fn.routine.isKernel) c.malformed("a kernel's parameters must be .param");
    const { name, type } = variable;
    const place: Place = { window: 't.local', offset: `a${fn.paramPlaces.get(variable)}` };
    const [value] = load(place, type);
    if (!isEntry) store(c, place, type, c.words({ kind: 'name', name }, type));
    else c.set({ kind: 'name', name }, type, type === PRED ? `${value}!==0` : load(place, type));
  }
  return c.statements.join('');
}

function fillBlocks(fn: FunctionBuilder, compiled: readonly Compiled[]): void {
  const { leaders } = fn;
  leaders.slice(0, -1).forEach((start, index) => {
    const end = leaders[index + 1];
    const block = fn.blocks[fn.blockAt(start)];
    block.cost = end - start;
    for (const { code } of compiled.slice(start, end)) block.code.push(code);
    for (const jump of compiled[end - 1].jumps) block.jumps.push(jump);
    const last = block.jumps.at(-1);
    if (!last || last.condition) block.jumps.push({ target: fn.blockAt(end) });
  });
}

/** Compiles a kernel or device function to the source of one JavaScript function. */
export function compileFunction(program: ProgramBuilder, routine: Routine) {
  const { isKernel, results, params, position, body = [] } = routine;
  const flow = program.checks.uninitialised ? new ValueFlow(routine) : undefined;
  const fn = new FunctionBuilder(program, routine, flow);
  const entry = moveRegisters(fn, params, true);
  // Code built for debugging is assembled with no optimisation.
  const contracted = program.module.syntax.debug ? undefined : contractProducts(routine);
  const compiled = body.map((instruction, index): Compiled => {
    const steps = contracted?.get(index);
    if (!steps) return compileInstruction(fn, instruction, index, false);
    const parts = steps.map((step) => compileInstruction(fn, step, index, step !== instruction));
    return { code: parts.flatMap(({ code }) => code), jumps: parts[0].jumps };
  });
  const exit = fn.blocks[fn.blockAt(body.length)];
  fillBlocks(fn, compiled);

  const { size, align } = fn.frame;
  const hasFrame = size > 0 || !isKernel || body.some(({ opcode }) => opcode === 'alloca');
  const site = program.bind({ line: position.line, source: undefined });
  const enter = `const stackTop=t.stackTop,frame=${program.bind(enterFrame)}(t,${site},${size},${align});`;
  const leave = 't.stackTop=stackTop;t.callDepth--;';
  exit.code.push([moveRegisters(fn, results, false), hasFrame ? leave : '', 'return;']);

  const spendFuel = (cost: number) => {
    fn.resumable = true;
    return `if((t.fuel-=${cost})<0){${program.bind(pause)}(t);yield}`;
  };
  const isLong = isKernel && body.length > (fn.resumable || fn.mayRepeat ? 1 : 5) * OUTLINED_ABOVE;
  const outlined = isLong ? outline(fn.blocks) : undefined;
  if (outlined) program.threadWords = outlined.words;
  const statements = emitControlFlow(fn.blocks, spendFuel);
  const slots = isKernel ? [] : [...fn.paramPlaces.values()].map((place) => `a${place}`);
  const run = [
    outlined ? 'const R=t.words;' : `${fn.registers.source}let carry=0;`,
    Array.from({ length: fn.temporaries }, (_, index) => `let x${index}=0;`).join(''),
    hasFrame ? enter : 'const frame=0;',
    // Recursion can run long without a loop.
    isKernel ? '' : spendFuel(body.length + 1),
    entry,
    statements,
  ].join('\n');
  const name = program.nameOf(routine);
  const whole = fn.resumable
    ? `function* ${name}(${['t', ...slots].join()}){${run}}`
    : `function ${name}(t,end){${forEachThread(run)}}`;
  return { source: [...(outlined?.functions ?? []), whole].join('\n'), fn };
}

/** A kernel that never waits runs many threads in one call, and reads what is uniform once. */
function forEachThread(run: string): string {
  const [hoisted, rest] = hoist(run, UNIFORM);
  const body = `done:{${rest.replace('return;', 'break done;')}}`;
  return `const {threads}=t.block;${hoisted}let i=t.index;do{t=threads[i];${body}}while(++i<end)`;
}
