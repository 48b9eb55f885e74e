import { type DeviceSlice, type Stream, u8 } from '@warpline/cuda-core';
import { paddedBytes, type Tensor } from '@warpline/model-cache';
import type { Mixture } from '../model/spec';
import type { Own } from './kernels';

/** The size of an `Expert` of kernels/experts.cu, and where its slot's number lies. */
const EXPERT_BYTES = 32;
const SLOT_AT = 24;

/** The share of the room that is for staging, where that is more than one token needs. */
const STAGING_SHARE = 1 / 64;

/** One layer's part of the table, as the kernels take it. */
export interface LayerTable {
  readonly experts: DeviceSlice<'u8'>;
  readonly slots: Record<'gateBytes' | 'upBytes' | 'downBytes' | 'stagingCount', number> & {
    readonly start: DeviceSlice<'u8'> | null;
    readonly staging: DeviceSlice<'u8'> | null;
    readonly tally: DeviceSlice<'u64'> | null;
  };
}

/** The device memory for experts whose home is on the host, and where the kernels count their hits. */
export interface SlotRoom {
  readonly bytes: number;
  readonly tally: DeviceSlice<'u64'>;
}

/** Where kernels find one device's experts. The route kernel alone decides which of them the slots hold. */
export class ExpertTable {
  readonly #layers = new Map<Mixture, LayerTable & { slotCount: number }>();

  constructor(
    private readonly stream: Stream,
    mixtures: readonly Mixture[],
    own: Own,
    room?: SlotRoom,
  ) {
    const { context } = stream;
    const alloc = (bytes: number) => own(context.alloc(u8, Math.max(bytes, 1), { stream }));
    const ofToken = mixtures.map(({ experts, used }) => used * paddedBytes(experts[0]));
    const stagingBytes = room ? Math.max(Math.floor(room.bytes * STAGING_SHARE), ...ofToken) : 0;
    const shared = { staging: room ? alloc(stagingBytes) : null, tally: room?.tally ?? null };
    let left = (room?.bytes ?? 0) - stagingBytes;
    let eachOfRest = paddedBytes(mixtures.flatMap(({ experts }) => experts[0]));
    // Every layer has as many slots as the others, or one more.
    for (const mixture of mixtures) {
      const [first] = mixture.experts;
      const [gateBytes, upBytes, downBytes] = first.map((matrix) => paddedBytes([matrix]));
      const slotCount = Math.min(Math.floor(left / eachOfRest), mixture.experts.length);
      const start = room ? alloc(slotCount * paddedBytes(first)) : null;
      const stagingCount = Math.floor(stagingBytes / paddedBytes(first));
      const slots = { ...shared, start, gateBytes, upBytes, downBytes, stagingCount };
      const experts = own(context.zeros(u8, mixture.experts.length * EXPERT_BYTES, { stream }));
      this.#layers.set(mixture, { experts, slots, slotCount });
      left -= slotCount * paddedBytes(first);
      eachOfRest -= paddedBytes(first);
    }
  }

  of(mixture: Mixture): LayerTable {
    return this.#layers.get(mixture) as LayerTable;
  }

  /** Gives a layer's experts their homes, in stream order, and empties its slots. */
  point(mixture: Mixture, addressOf: (matrix: Tensor, expert: number) => bigint): Promise<void> {
    const { experts, slotCount } = this.#layers.get(mixture) as LayerTable & { slotCount: number };
    const table = Buffer.alloc(experts.bytes);
    mixture.experts.forEach((matrices, expert) => {
      const at = expert * EXPERT_BYTES;
      matrices.forEach((matrix, i) =>
        table.writeBigUInt64LE(addressOf(matrix, expert), at + 8 * i),
      );
      table.writeInt16LE(expert < slotCount ? expert : -1, at + SLOT_AT);
    });
    return experts.upload(table, { stream: this.stream });
  }
}
