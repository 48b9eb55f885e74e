import { type Context, i32, roundUp, type Stream, u16, u32, u8 } from '@warpline/cuda-core';
import { MAX_EXPERTS, type Mixture, type ModelSpec } from '../model/spec';
import type { LayerTable } from './expert-table';
import type { Own } from './kernels';
import { type Grouping, type Queue, type Rows, type Shares } from './products';

/** The sizes of a `Choice`, a `Use`, a `Group` and a `Fill` of the kernels. */
const CHOICE_WORDS = 2;
const USE_BYTES = 8;
const GROUP_BYTES = 32;
const FILL_BYTES = 32;

/** The tokens after which an expert's use counts half. */
const HALF_LIFE = 64;

/** The most experts that a token uses in any layer, which is 1 for a plain feed-forward. */
export const mostUsed = ({ layers }: ModelSpec) =>
  Math.max(1, ...layers.map(({ mixture }) => mixture?.used ?? 1));

/** The memory that routes are written to, for steps of up to `chunk` tokens. */
export function routesOf(context: Context, spec: ModelSpec, chunk: number, own: Own) {
  const uses = chunk * mostUsed(spec);
  return {
    choices: own(context.alloc(i32, uses * CHOICE_WORDS)),
    uses: own(context.alloc(u8, uses * USE_BYTES)),
    groups: own(context.alloc(u8, uses * GROUP_BYTES)),
    fills: own(context.alloc(u8, (MAX_EXPERTS + 1) * FILL_BYTES)),
    arrivals: own(context.zeros(u32, 1)),
    gathered: own(context.zeros(u16, uses * roundUp(spec.width, 256))),
  };
}

export type Routes = ReturnType<typeof routesOf>;

/** Groups are as large as one block of a product takes, for the product that suits an expert's usual share. */
export function groupingOf({ groups, uses }: Routes, mixture: Mixture, tokens: number): Grouping {
  const [experts, all] = [mixture.experts.length, tokens * mixture.used];
  const size =
    tokens <= 4 || all <= 2 * experts ? Math.min(tokens, 4) : all <= 64 * experts ? 32 : 128;
  const partial = Math.min(all, experts);
  const count = tokens <= size ? partial : partial + Math.floor((all - partial) / size);
  return { groups, uses, size, count };
}

/** Chooses each token's experts by the router's scores, and brings the missed ones to the device. */
export function route(
  { kernels, device, order }: Queue,
  routes: Routes,
  mixture: Mixture,
  { experts, slots }: LayerTable,
  scores: Shares,
): void {
  const { tokens } = scores;
  const { size, count, ...lists } = groupingOf(routes, mixture, tokens);
  const { choices, fills, arrivals } = routes;
  const fading = { ...slots, fade: 0.5 ** (tokens / HALF_LIFE) };
  kernels.experts().route.launch(
    { grid: tokens, block: roundUp(mixture.experts.length, 32), ...order },
    scores,
    {
      ...{
        experts: mixture.experts.length,
        used: mixture.used,
        normalizes: Number(mixture.normalizes),
      },
      ...{ groupSize: size, groupCount: count, choices, ...lists, fills, arrivals },
    },
    experts,
    fading,
  );
  if (!slots.start) return;
  kernels.experts().fillSlots.launch({ grid: device.sms, block: 128, ...order }, fills, fading);
}

/** The experts among the first `count` choices. */
export async function chosenOf(
  { choices }: Routes,
  count: number,
  stream: Stream,
): Promise<Set<number>> {
  const words = await choices.slice(0, count * CHOICE_WORDS).download({ stream });
  return new Set(words.filter((_, i) => i % CHOICE_WORDS === 0));
}

/** A row of input for each use. */
export function gather(
  { kernels, order }: Queue,
  { uses, gathered }: Routes,
  { used }: Mixture,
  { values, stride }: Rows,
  tokens: number,
): Rows {
  if (tokens === 1) return { values, stride: 0 };
  const shape = { grid: tokens * used, block: Math.min(256, stride / 8), ...order };
  kernels.experts().gather.launch(shape, uses, tokens, values, stride, gathered);
  return { values: gathered, stride };
}
