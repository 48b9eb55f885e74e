import {
  type DeviceSlice,
  f32,
  i32,
  type LaunchOptions,
  type Owned,
  type Stream,
} from '@warpline/cuda-core';
import type { Tensor } from '@warpline/model-cache';
import { type Config, type Step, WEIGHT_TYPES } from './architecture';
import type { Kernels } from './signatures';

type Floats = DeviceSlice<'f32'>;

/** Finds a tensor's bytes on the device. */
export type Locate = (tensor: Tensor) => DeviceSlice;

/** Takes over the disposal of a resource. */
export type Own = <T extends Owned>(resource: T) => T;

const WARP = 32;
const BLOCK = 64;
/** A row is shared only among lanes that would each have this much to do. */
const COLUMNS_PER_LANE = 128;

/** The arithmetic of one sequence on one stream, and the memory that it needs. */
export class Pass {
  readonly token;
  readonly position;
  /** The token's state, which each layer adds to. */
  readonly state;
  readonly logits;
  readonly #scratch;
  readonly #attention;
  /** The keys and values of earlier tokens, by the name of their layer. */
  readonly #history: Record<string, { keys: Floats; values: Floats }> = {};

  /** Allocates what `steps` need for `capacity` tokens. */
  constructor(
    readonly stream: Stream,
    private readonly kernels: Kernels,
    private readonly config: Config,
    { steps, capacity, own }: { steps: readonly Step[]; capacity: number; own: Own },
  ) {
    const { width, hiddenWidth, heads, keyHeads, headSize } = config;
    const floats = (length: number) => own(stream.context.alloc(f32, length, { stream }));
    const keyWidth = keyHeads * headSize;

    this.token = own(stream.context.alloc(i32, 1, { stream }));
    this.position = own(stream.context.alloc(i32, 1, { stream }));
    this.state = floats(width);
    this.logits = floats(config.vocabulary);
    this.#attention = { heads, keyHeads, headSize, capacity };
    this.#scratch = {
      input: floats(width),
      query: floats(width),
      key: floats(keyWidth),
      value: floats(keyWidth),
      scores: floats(heads * capacity),
      gate: floats(hiddenWidth),
      up: floats(hiddenWidth),
    };
    for (const { name } of steps.filter(({ kind }) => kind === 'layer')) {
      this.#history[name] = {
        keys: floats(capacity * keyWidth),
        values: floats(capacity * keyWidth),
      };
    }
  }

  /** Queues a step's kernels. It waits for nothing, so it can be captured in a graph. */
  queue({ kind, name, weights }: Step, locate: Locate): void {
    const { kernels, state, stream } = this;
    const { input, query, key, value, gate, up } = this.#scratch;

    const matrix = (tensor: Tensor) => {
      const [columns, rows = 1] = tensor.shape.toReversed();
      return { data: locate(tensor), type: WEIGHT_TYPES.indexOf(tensor.dtype), rows, columns };
    };
    const normalise = (gains: Tensor) => {
      const oneWarp = { grid: 1, block: WARP, stream };
      kernels.normalise.launch(oneWarp, input, state, matrix(gains), this.config.epsilon);
    };
    const multiply = (out: Floats, tensor: Tensor, x: Floats, addend: Floats | null = null) => {
      let lanes = 1;
      while (lanes < WARP && 2 * lanes * COLUMNS_PER_LANE <= x.length) lanes *= 2;
      const rows = BLOCK / lanes;
      const grid = Math.ceil(out.length / rows);
      kernels.multiply.launch(
        { grid, block: [lanes, rows], stream },
        out,
        matrix(tensor),
        x,
        addend,
      );
    };

    switch (kind) {
      case 'embedding':
        kernels.embed.launch(this.#threads(state.length), state, matrix(weights.table), this.token);
        break;
      case 'layer':
        normalise(weights.attentionNorm);
        multiply(query, weights.query, input);
        multiply(key, weights.key, input);
        multiply(value, weights.value, input);
        this.#attend(input, name);
        multiply(state, weights.output, input, state);

        normalise(weights.hiddenNorm);
        multiply(gate, weights.gate, input);
        multiply(up, weights.up, input);
        kernels.swiglu.launch(this.#threads(gate.length), gate, up, gate.length);
        multiply(state, weights.down, gate, state);
        break;
      case 'head':
        normalise(weights.norm);
        multiply(this.logits, weights.output, input);
    }
  }

  #attend(out: Floats, layer: string): void {
    const {
      kernels: { remember, score, attend },
      position,
    } = this;
    const { width, ropeSize, ropeBase } = this.config;
    const { query, key, value, scores } = this.#scratch;
    const { keys, values } = this.#history[layer];
    const shape = this.#attention;

    const pairs = this.#threads(width / 2);
    remember.launch(pairs, keys, values, query, key, value, position, shape, ropeSize, ropeBase);
    score.launch(this.#threads(shape.capacity, shape.heads), scores, query, keys, position, shape);
    attend.launch(this.#threads(width), out, scores, values, position, shape);
  }

  #threads(columns: number, rows = 1): LaunchOptions {
    return { grid: [Math.ceil(columns / BLOCK), rows], block: BLOCK, stream: this.stream };
  }
}
