/** A way out of a basic block. The last one has no condition. */
export interface Jump {
  readonly condition?: string;
  readonly target: number;
}

/** Straight-line code. One with no jumps returns by itself. Block 0 is the entry. */
export interface BasicBlock {
  /** The statements of each instruction. */
  code: (readonly string[])[];
  readonly jumps: Jump[];
  /** The number of instructions. */
  cost: number;
}

/** A labelled statement around the blocks from `start` up to `end`, as places in the layout. */
interface Region {
  readonly isLoop: boolean;
  start: number;
  readonly end: number;
  depth: number;
}

/** Well below the depth at which V8's parser runs out of stack. */
const MAX_DEPTH = 300;
const MAX_LOOP_MEMBERSHIPS_PER_BLOCK = 64;

/** Reachable blocks in reverse postorder: of the successors, those listed first are placed last. */
function layOut(successors: (block: number) => readonly number[]): number[] {
  const finished: number[] = [];
  const seen = new Set([0]);
  const stack = [{ block: 0, rest: successors(0).values() }];
  for (let top = stack.at(-1); top; top = stack.at(-1)) {
    const { done, value } = top.rest.next();
    if (done) {
      finished.push(top.block);
      stack.pop();
    } else if (!seen.has(value)) {
      seen.add(value);
      stack.push({ block: value, rest: successors(value).values() });
    }
  }
  return finished.reverse();
}

function placesOf(order: readonly number[]): number[] {
  const places: number[] = [];
  order.forEach((block, place) => (places[block] = place));
  return places;
}

/** The members of each loop by its header, or nothing if a loop can be entered in the middle. */
function findLoops(targets: readonly number[][]): Map<number, Set<number>> | undefined {
  const order = layOut((block) => targets[block]);
  const places = placesOf(order);
  const predecessors = targets.map((): number[] => []);
  for (const block of order) for (const target of targets[block]) predecessors[target].push(block);
  const loops = new Map<number, Set<number>>();
  let allowance = MAX_LOOP_MEMBERSHIPS_PER_BLOCK * order.length;
  for (const header of order) {
    const members = new Set(predecessors[header].filter((from) => places[from] >= places[header]));
    if (members.size === 0) continue;
    for (const member of members) {
      if (places[member] < places[header] || --allowance < 0) return undefined;
      if (member !== header) for (const from of predecessors[member]) members.add(from);
    }
    loops.set(header, members.add(header));
  }
  return loops;
}

/** Widens regions until they nest, and returns them inner first; nothing if that cannot be done. */
function nest(regions: Region[]): Region[] | undefined {
  regions.sort((a, b) => a.end - b.end || +b.isLoop - +a.isLoop || b.start - a.start);
  const outermost: Region[] = [];
  for (const region of regions) {
    for (let last = outermost.at(-1); last && last.end > region.start; last = outermost.at(-1)) {
      if (last.start < region.start && region.isLoop) return undefined;
      region.start = Math.min(region.start, last.start);
      region.depth = Math.max(region.depth, last.depth + 1);
      outermost.pop();
    }
    if (region.depth > MAX_DEPTH) return undefined;
    outermost.push(region);
  }
  return regions;
}

function structured(blocks: readonly BasicBlock[], spendFuel: (cost: number) => string) {
  const targets = blocks.map(({ jumps }) => jumps.map(({ target }) => target));
  const loops = findLoops(targets);
  if (!loops) return undefined;
  // Visiting a loop's exits first puts them after it, which keeps its members together.
  const order = layOut((block) => {
    const members = loops.get(block) ?? new Set<number>();
    const exits = [...members].flatMap((from) => targets[from].filter((to) => !members.has(to)));
    return [...exits, ...targets[block]];
  });
  const places = placesOf(order);
  const isFallThrough = (place: number, { condition, target }: Jump) =>
    !condition && places[target] === place + 1;

  const regions: Region[] = [];
  const loopEnds: number[] = [];
  const loopCosts: number[] = [];
  for (const [header, members] of loops) {
    const start = places[header];
    loopEnds[start] = [...members].reduce((end, member) => Math.max(end, places[member] + 1), 0);
    loopCosts[start] = [...members].reduce((cost, member) => cost + blocks[member].cost, 1);
    regions.push({ isLoop: true, start, end: loopEnds[start], depth: 1 });
  }
  const labelled = new Set<number>();
  for (const [start, block] of order.entries()) {
    for (const jump of blocks[block].jumps) {
      const end = places[jump.target];
      if (end <= start && !(start < loopEnds[end])) return undefined;
      if (end <= start || labelled.has(end) || isFallThrough(start, jump)) continue;
      labelled.add(end);
      regions.push({ isLoop: false, start, end, depth: 1 });
    }
  }
  const nested = nest(regions);
  if (!nested) return undefined;

  const opening = order.map(() => '');
  const closing = order.map(() => '');
  for (const { isLoop, start, end } of nested) {
    const open = isLoop ? `L${start}:for(;;){${spendFuel(loopCosts[start])}` : `B${end}:{`;
    opening[start] = open + opening[start];
    closing[end - 1] += isLoop ? 'break}' : '}';
  }
  return order.map((block, place) => {
    const jumps = blocks[block].jumps.filter((jump) => !isFallThrough(place, jump));
    const leave = (target: number) =>
      places[target] > place ? `break B${places[target]};` : `continue L${places[target]};`;
    return opening[place] + blockText(blocks[block].code, jumps, leave) + closing[place];
  });
}

function blockText(
  code: BasicBlock['code'],
  jumps: Jump[],
  leave: (target: number) => string,
): string {
  const exits = jumps.map(({ condition, target }) =>
    condition ? `if(${condition})${leave(target)}` : leave(target),
  );
  return [...code.map((statements) => statements.join('')), ...exits].join('\n');
}

function dispatched(blocks: readonly BasicBlock[], spendFuel: (cost: number) => string): string[] {
  const cases = blocks.map(({ code, jumps, cost }, index) => {
    const loopsBack = jumps.some(({ target }) => target <= index);
    const text = blockText(code, jumps, (target) => `{pc=${target};continue}`);
    return `case ${index}:${loopsBack ? spendFuel(cost + 8) : ''}${text}`;
  });
  return ['for(let pc=0;;)switch(pc){', ...cases, '}'];
}

/**
 * Turns basic blocks into JavaScript statements: loops and labelled blocks where the graph allows,
 * because V8 optimises those best, and otherwise a `switch` in a loop. Every cycle passes through
 * a statement from `spendFuel`.
 */
export function emitControlFlow(
  blocks: readonly BasicBlock[],
  spendFuel: (cost: number) => string,
): string {
  return (structured(blocks, spendFuel) ?? dispatched(blocks, spendFuel)).join('\n');
}
