import { type DeviceSlice, roundUp } from '@warpline/cuda-core';
import type { Tensor } from '@warpline/model-cache';
import type { LayerSpec, Mixture, ModelSpec, Projection, Rope } from '../model/spec';
import { attend } from './attention';
import type { Batch } from './batch';
import type { ExpertTable } from './expert-table';
import { formatOf } from './formats';
import { paddedHead } from './kernels';
import type { Part } from './parts';
import { matrixOf, multiply, multiplyGated, type Queue, type Rows, type Shares } from './products';
import { chosenOf, gather, groupingOf, route, type Routes } from './routing';
import type { Sampler } from './sampler';
import { fusesGate, type Workspace } from './workspace';

/** As in kernels/device.cuh. */
const ACTIVATIONS = { silu: 1, 'gelu-tanh': 2 };

/** A product that has yet to be added to the residual. */
interface Addition {
  readonly shares: Shares;
  readonly bias?: Tensor;
  readonly norm?: Tensor;
}

const NOTHING: Addition = { shares: { values: null, count: 0, tokens: 0, stride: 0 } };

/** What a pass runs on. */
export interface Setting {
  readonly spec: ModelSpec;
  readonly workspace: Workspace;
  readonly frequencies: ReadonlyMap<Rope, DeviceSlice<'f32'>>;
  /** Only the device with the output has one. */
  readonly sampler?: Sampler;
}

/** Queues the kernels of one step on one device, a part at a time. */
export class Pass {
  #pending = NOTHING;
  /** The next layer's place in this device's pages. */
  #layer = 0;
  /** The tokens that are still of use: all of them, or else those listed. */
  #tokens: number;
  #listed: DeviceSlice<'i32'> | null = null;

  constructor(
    private readonly queue: Queue,
    private readonly setting: Setting,
    private readonly experts: ExpertTable,
    private readonly batch: Batch,
  ) {
    this.#tokens = batch.tokens;
  }

  run({ work }: Part): void {
    if (work === 'embedding') this.#embed();
    else if (work === 'output') this.#output();
    else {
      this.begin(work);
      this.finish(work);
    }
  }

  /** Runs a layer as far as the input of its feed-forward. */
  begin(layer: LayerSpec): void {
    this.#attention(layer);
    const { spec, sampler } = this.setting;
    if (sampler && layer === spec.layers.at(-1)) this.#keepOutputs();
    this.#normalize(layer.feedForwardNorm);
  }

  /** Between {@link begin} and {@link finish}: the experts that the step will use. It waits for the device. */
  async chosen(mixture: Mixture): Promise<Set<number>> {
    const { normalized, routes } = this.setting.workspace;
    this.#route(mixture, normalized);
    return chosenOf(routes as Routes, this.#tokens * mixture.used, this.queue.order.stream);
  }

  /** Completes the residual, for the next device. */
  handOver(): void {
    if (this.#pending !== NOTHING) this.#normalize(undefined);
  }

  /** After the last attention, only the tokens that give logits matter. */
  #keepOutputs(): void {
    const { outputs, chosenAt } = this.batch;
    if (outputs === 0) return;
    this.#tokens = outputs;
    this.#listed = this.setting.workspace.description.slice(chosenAt);
  }

  #embed(): void {
    const { queue } = this;
    const { spec, workspace } = this.setting;
    const { description, latest, residual } = workspace;
    const block = Math.min(512, roundUp(spec.width / 8, 32));
    const shape = { grid: this.batch.tokens, block, stream: queue.order.stream };
    const table = matrixOf(spec.embedding, queue.weights(spec.embedding));
    queue.kernels
      .steps()
      .embed.launch(shape, table, description, latest, spec.embeddingScale, residual);
  }

  #attention(layer: LayerSpec): void {
    const { queue, batch } = this;
    const { spec, workspace, frequencies } = this.setting;
    const { heads, keyValueHeads, headSize } = spec;
    const { description, queries, attended } = workspace;
    const padded = paddedHead(spec);
    const cache = {
      batch: description,
      layer: this.#layer++,
      heads,
      keyValueHeads,
      headSize,
      padded,
    };

    const input = this.#normalize(layer.attentionNorm);
    const projections = [layer.query, layer.key, layer.value];
    const norms = [layer.queryNorm, layer.keyNorm];
    const [query, key, value] = this.#multiply(projections, input).map((shares, i) => ({
      shares,
      bias: this.#vector(projections[i].bias),
      norm: this.#vector(norms[i]),
    }));
    const block = [padded / 2, 512 / padded] as const;
    const headsOfThread = batch.tokens > 64 && keyValueHeads % 4 === 0 ? 4 : 1;
    const grid = [
      batch.tokens,
      Math.ceil((heads + 2 * keyValueHeads) / block[1] / headsOfThread),
    ] as const;
    const rope = {
      frequencies: frequencies.get(layer.rope) as DeviceSlice<'f32'>,
      scale: layer.rope.scale,
      halves: Number(spec.ropePairs === 'halves'),
    };
    const rotate = queue.kernels.steps()[headsOfThread > 1 ? 'rotate4' : 'rotate'];
    rotate.launch(
      { grid, block, ...queue.order },
      cache,
      query,
      key,
      value,
      rope,
      this.#norm,
      queries,
    );

    const window = Math.min(layer.window, 2 ** 30);
    const scale = spec.attentionScale * Math.LOG2E;
    attend(
      queue,
      batch,
      { cache, queries, output: attended.values, stride: attended.stride, window, scale },
      workspace,
    );
    this.#add(layer.output, attended, layer.attentionOutputNorm);
  }

  /** Gives the input of the experts, once their groups are made. */
  #route(mixture: Mixture, input: Rows): Rows {
    const { queue, experts } = this;
    const routes = this.setting.workspace.routes as Routes;
    const [scores] = this.#multiply([{ weight: mixture.router }], input);
    route(queue, routes, mixture, experts.of(mixture), scores);
    const routing = { ...groupingOf(routes, mixture, this.#tokens), matrix: 0 };
    return { ...gather(queue, routes, mixture, input, this.#tokens), routing };
  }

  /** Runs a layer's feed-forward. */
  finish(layer: LayerSpec): void {
    const { queue } = this;
    const { hidden, normalized } = this.setting.workspace;
    const { gate, up, down, mixture } = layer;
    const used = mixture?.used ?? 1;
    const rows = this.#tokens * used;
    const activation = ACTIVATIONS[this.setting.spec.activation];
    const input: Rows = mixture ? this.#route(mixture, normalized) : normalized;
    if (fusesGate(queue.kernels, layer)) {
      multiplyGated(queue, [gate.weight, up.weight], activation, input, rows, hidden);
    } else {
      const [gates, ups] = this.#multiply([gate, up], input, rows);
      const [width] = up.weight.shape;
      const shape = { grid: [rows, Math.ceil(width / 256)], block: 256, ...queue.order } as const;
      const [gateBias, upBias] = [this.#vector(gate.bias), this.#vector(up.bias)];
      const { activate } = queue.kernels.steps();
      activate.launch(
        shape,
        gates,
        gateBias,
        ups,
        upBias,
        activation,
        width,
        hidden.values,
        hidden.stride,
      );
    }
    const routing = input.routing && { ...input.routing, matrix: 2 };
    this.#add(down, { ...hidden, routing }, layer.feedForwardOutputNorm, used);
  }

  #output(): void {
    const { queue, batch } = this;
    const { spec, workspace, sampler } = this.setting;
    if (!sampler || batch.outputs === 0) return;
    this.#keepOutputs();
    const input = this.#normalize(spec.outputNorm);
    multiply(queue, [spec.output], input, batch.outputs, sampler.logits, 1);
    sampler.queue(queue, batch, workspace);
  }

  #multiply(projections: readonly Projection[], input: Rows, rows = this.#tokens): Shares[] {
    const matrices = projections.map(({ weight }) => weight);
    return multiply(this.queue, matrices, input, rows, this.setting.workspace.products);
  }

  /** The sum itself is left to the next norm, which reads the residual anyway. Each expert `used` adds its shares. */
  #add(projection: Projection, input: Rows, norm?: Tensor, used = 1): void {
    const tokens = this.#tokens;
    const [shares] = this.#multiply([projection], input, tokens * used);
    this.#pending = {
      shares: { ...shares, count: shares.count * used, tokens },
      bias: projection.bias,
      norm,
    };
  }

  #normalize(weights: Tensor | undefined): Rows {
    const grid = this.#tokens;
    const { kernels, device, order } = this.queue;
    const { width } = this.setting.spec;
    const { residual, normalized } = this.setting.workspace;
    const { shares, bias, norm } = this.#pending;
    this.#pending = NOTHING;
    const block = Math.min(grid > device.sms ? 256 : 1024, roundUp(width / 4, 32));
    kernels
      .steps()
      .normalize.launch(
        { grid, block, sharedBytes: 4 * width, ...order },
        residual,
        width,
        this.#listed,
        shares,
        this.#vector(bias),
        this.#vector(norm),
        this.#vector(weights),
        this.#norm,
        normalized.values,
        normalized.stride,
      );
    return normalized;
  }

  get #norm() {
    return { epsilon: this.setting.spec.normEpsilon, offset: this.setting.spec.normOffset };
  }

  #vector(tensor: Tensor | undefined) {
    if (!tensor) return { values: null, format: 0 };
    return { values: this.queue.weights(tensor), format: formatOf(tensor.dtype).id };
  }
}
