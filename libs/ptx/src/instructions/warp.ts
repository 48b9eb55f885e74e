import { B32, type Context, type Handler, PRED, type Slot } from '../compile/context';
import { type Collective, converge, joinCollective } from '../runtime/collectives';
import { elect, MATCHES, REDUCTIONS, SHUFFLES, VOTES } from '../runtime/warp-operations';

/** Waits for the member lanes. What comes of it is then in `t.result` and `t.flag`. */
export function join(c: Context, collective: Collective, members: string, ...values: string[]) {
  const [a = 0, b = 0, third = 0] = values;
  c.suspend(joinCollective, c.site, collective, members, a, b, third);
}

function activeLanes(c: Context): string {
  c.suspend(converge, c.site);
  return 't.result';
}

/** The forms without `.sync`, from before sm_70, act on whichever lanes are converged. */
function members(c: Context, slot: Slot): string {
  return c.flag('sync') ? c.word(slot) : activeLanes(c);
}

function setOutcome(c: Context): void {
  const [destination, predicate] = c.pair(0);
  c.set(destination, B32, 't.result');
  if (predicate) c.set(predicate, PRED, 't.flag');
}

const shuffle: Handler = (c) => {
  const [value, lane, bounds] = c.sources(3, c.type(/^b32$/)).flat();
  const source = c.hasDefect('wrong-shuffle-lane') ? `${lane}+1|0` : lane;
  join(c, c.pick(SHUFFLES) ?? c.unsupported(), members(c, 4), value, source, bounds);
  setOutcome(c);
};

const vote: Handler = (c) => {
  const collective = c.pick(VOTES) ?? c.unsupported();
  const type = c.type(collective === VOTES.ballot ? /^b32$/ : /^pred$/);
  join(c, collective, members(c, 2), `${c.word(1, PRED)}?1:0`);
  const ballot = c.hasDefect('ballot-drops-last-lane') ? '(t.result&2147483647)' : 't.result';
  c.set(0, type, type === PRED ? 't.flag' : ballot);
};

const match: Handler = (c) => {
  const value = c.words(1, c.type(/^b(32|64)$/));
  join(c, c.pick(MATCHES) ?? c.unsupported(), members(c, 2), ...value);
  setOutcome(c);
};

const reduce: Handler = (c) => {
  const type = c.type(/^[bus]32$/);
  const unsigned = { min: REDUCTIONS.unsignedMin, max: REDUCTIONS.unsignedMax };
  const collective = (type.kind === 'unsigned' && c.pick(unsigned)) || c.pick(REDUCTIONS);
  join(c, collective ?? c.unsupported(), members(c, 2), c.word(1));
  c.set(0, type, 't.result');
};

export const WARP_HANDLERS: Record<string, Handler> = {
  shfl: shuffle,
  vote,
  match,
  redux: reduce,
  activemask: (c) => c.set(0, c.type(/^b32$/), activeLanes(c)),
  elect: (c) => {
    join(c, elect, members(c, 1));
    setOutcome(c);
  },
};
