import { lowestLane } from './cluster';
import type { Collective } from './collectives';
import type { Thread } from './thread';

/** `shfl`: `a` is the value, `b` the lane or distance, and `c` the clamp and segment mask. */
function shuffle(mode: 'up' | 'down' | 'bfly' | 'idx'): Collective {
  return (threads, lanes) => {
    for (let rest = lanes; rest !== 0; rest &= rest - 1) {
      const lane = lowestLane(rest);
      const thread = threads[lane];
      const operand = thread.b & 31;
      const segmentMask = (thread.c >> 8) & 31;
      const bound = (lane & segmentMask) | (thread.c & 31 & ~segmentMask);
      let source: number;
      if (mode === 'down') source = lane + operand;
      else if (mode === 'bfly') source = lane ^ operand;
      else if (mode === 'up') source = lane - operand;
      else source = (lane & segmentMask) | (operand & ~segmentMask);
      thread.flag = mode === 'up' ? source >= bound : source <= bound;
      // What comes from a lane that takes no part is undefined.
      if (thread.flag) thread.result = (lanes >> source) & 1 ? threads[source].a : 0;
      else thread.result = thread.a;
    }
  };
}

export const SHUFFLES = {
  up: shuffle('up'),
  down: shuffle('down'),
  bfly: shuffle('bfly'),
  idx: shuffle('idx'),
};

function share(threads: readonly Thread[], lanes: number, result: number, flag: boolean): void {
  for (let rest = lanes; rest !== 0; rest &= rest - 1) {
    const thread = threads[lowestLane(rest)];
    thread.result = result;
    thread.flag = flag;
  }
}

/** The lanes whose `a` and `b` are the given ones. */
function lanesWith(threads: readonly Thread[], lanes: number, a: number, b: number): number {
  let found = 0;
  for (let rest = lanes; rest !== 0; rest &= rest - 1) {
    const thread = threads[lowestLane(rest)];
    if (thread.a === a && thread.b === b) found |= rest & -rest;
  }
  return found;
}

function vote(decide: (ballot: number, lanes: number) => boolean): Collective {
  return (threads, lanes) => {
    const ballot = lanesWith(threads, lanes, 1, 0);
    share(threads, lanes, ballot, decide(ballot, lanes));
  };
}

export const VOTES = {
  all: vote((ballot, lanes) => ballot === lanes),
  any: vote((ballot) => ballot !== 0),
  uni: vote((ballot, lanes) => ballot === 0 || ballot === lanes),
  ballot: vote(() => false),
};

export const MATCHES: Record<'any' | 'all', Collective> = {
  any(threads, lanes) {
    for (let rest = lanes; rest !== 0;) {
      const { a, b } = threads[lowestLane(rest)];
      const alike = lanesWith(threads, rest, a, b);
      share(threads, alike, alike, false);
      rest &= ~alike;
    }
  },
  all(threads, lanes) {
    const { a, b } = threads[lowestLane(lanes)];
    const alike = lanesWith(threads, lanes, a, b) === lanes;
    share(threads, lanes, alike ? lanes : 0, alike);
  },
};

function reduction(combine: (a: number, b: number) => number): Collective {
  return (threads, lanes) => {
    let total = threads[lowestLane(lanes)].a;
    for (let rest = lanes & (lanes - 1); rest !== 0; rest &= rest - 1) {
      total = combine(total, threads[lowestLane(rest)].a);
    }
    share(threads, lanes, total, false);
  };
}

export const REDUCTIONS = {
  add: reduction((a, b) => (a + b) | 0),
  and: reduction((a, b) => a & b),
  or: reduction((a, b) => a | b),
  xor: reduction((a, b) => a ^ b),
  min: reduction((a, b) => (a < b ? a : b)),
  max: reduction((a, b) => (a > b ? a : b)),
  unsignedMin: reduction((a, b) => (a >>> 0 < b >>> 0 ? a : b)),
  unsignedMax: reduction((a, b) => (a >>> 0 > b >>> 0 ? a : b)),
};

export const elect: Collective = (threads, lanes) => {
  share(threads, lanes, lowestLane(lanes), false);
  threads[lowestLane(lanes)].flag = true;
};

/** Meeting is all that it does. */
export const synchroniseWarp: Collective = () => undefined;
