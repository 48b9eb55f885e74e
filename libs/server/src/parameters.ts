import type { GenerateOptions } from '@warpline/llm';
import { z } from 'zod';
import { type Limits, MAX_DEPTH } from './limits';
import { invalid, Refusal, unsupported } from './refusal';

/** A parameter that can be honoured only when it has one of the values that ask for nothing. */
export function only(...values: unknown[]) {
  const texts = values.map((value) => JSON.stringify(value));
  const passes = (value: unknown) => texts.includes(JSON.stringify(value));
  return z.custom(passes, { params: { unsupported: true } }).optional();
}

const stop = z.string().max(256);

/** What both kinds of request have. The model's library checks the ranges that are not the protocol's. */
export const COMMON = {
  model: z.string(),
  max_tokens: z.int().min(1).optional(),
  n: z.int().min(1).default(1),
  stream: z.boolean().default(false),
  stream_options: z
    .strictObject({ include_usage: z.boolean().nullish(), include_obfuscation: only(false) })
    .optional(),
  stop: z
    .union([stop, z.array(stop).max(64)], 'expected a text, or up to 64, of up to 256 characters')
    .optional(),
  seed: z.number().refine(Number.isInteger, 'expected an integer').optional(),
  temperature: z.number().min(0).max(2).optional(),
  top_p: z.number().min(0).max(1).optional(),
  frequency_penalty: z.number().min(-2).max(2).optional(),
  presence_penalty: z.number().min(-2).max(2).optional(),
  top_k: z.int().min(-1).optional(),
  min_p: z.number().min(0).max(1).optional(),
  repetition_penalty: z.number().min(0.01).max(100).optional(),
  logit_bias: only({}),
  user: z.string().optional(),
};

export type Common = z.infer<z.ZodObject<typeof COMMON>>;

/** Parses JSON from a client, within the limit on nesting. */
export function parseJson(text: string, what: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw new Refusal(400, 'invalid_json', `${what} is not valid JSON`);
  }
  let level = [value];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > MAX_DEPTH)
      throw new Refusal(400, 'invalid_json', `${what} nests over ${MAX_DEPTH} deep`);
    level = level.flatMap((item) => (typeof item === 'object' && item ? Object.values(item) : []));
  }
  return value;
}

/** Checks a request's body. A parameter that is null counts as left out, as clients expect. */
export function parseBody<Shape extends z.ZodType>(shape: Shape, text: string): z.infer<Shape> {
  const body = parseJson(text, 'The body');
  if (typeof body !== 'object' || body === null || Array.isArray(body)) {
    throw new Refusal(400, 'invalid_json', 'The body must be a JSON object');
  }
  const result = shape.safeParse(
    Object.fromEntries(Object.entries(body).filter(([, v]) => v !== null)),
  );
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const nameOf = (...more: string[]) => z.core.toDotPath([...issue.path, ...more]).slice(0, 200);
  if (issue.code === 'unrecognized_keys') throw unsupported(nameOf(issue.keys[0]));
  if (issue.code === 'custom' && issue.params?.unsupported)
    throw unsupported(nameOf(), 'is not supported with this value');
  throw invalid(nameOf(), issue.message);
}

/** How much a request asks for. `param` is the name under which it gave `tokens`. */
interface Amounts {
  readonly choices: number;
  readonly tokens?: number;
  readonly param: string;
  readonly logprobs?: number;
}

/** The most tokens of each answer: those asked for, or else what the limits allow. It refuses more. */
export function lengthOf({ choices, tokens, param, logprobs }: Amounts, limits: Limits): number {
  if (choices > limits.choices)
    throw invalid('n', `${choices} answers are over the limit of ${limits.choices}`);
  const scored =
    logprobs === undefined ? Infinity : Math.floor(limits.logprobs / choices / (logprobs + 1));
  const most = Math.min(limits.outputTokens, scored);
  const length = tokens ?? Math.max(most, 1);
  if (length <= most) return length;
  const why = most === scored ? ' with these log-probabilities' : '';
  throw invalid(param, `${length} is over the limit of ${most}${why}`);
}

/** The options of one of a request's answers. */
export function optionsOf(body: Common, choice: number): GenerateOptions {
  const { seed, stop, top_k: topK } = body;
  return {
    // The protocol's seeds are signed, and have 64 bits. Each answer needs one of its own.
    seed:
      seed === undefined
        ? undefined
        : Number(BigInt.asUintN(53, BigInt(seed) + (BigInt(choice) << 40n))),
    stop: [stop ?? []].flat().filter(Boolean),
    temperature: body.temperature,
    topP: body.top_p,
    topK: topK === -1 ? 0 : topK,
    minP: body.min_p,
    frequencyPenalty: body.frequency_penalty,
    presencePenalty: body.presence_penalty,
    repetitionPenalty: body.repetition_penalty,
  };
}
