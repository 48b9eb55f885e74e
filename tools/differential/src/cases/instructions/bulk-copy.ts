import type { TensorMapOptions } from '@warpline/cuda-core';
import type { Case, Column, Tensor } from '../case';
import { forms } from '../instruction-case';
import { Random } from '../random';
import { packValues } from '../value-types';

const TO_SHARED = 'shared::cluster.global.mbarrier::complete_tx::bytes';
const CLUSTER_SYNC = 'barrier.cluster.arrive; barrier.cluster.wait;';

/** Thread 0 makes `gate` expect so many bytes. `%p0` says which thread that is. */
const expectBytes = (bytes: number) => `.shared .align 8 .b64 gate; setp.eq.u32 %p0, %thread, 0;
  @%p0 mbarrier.init.shared.b64 [gate], 1; @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [gate], ${bytes};
  fence.proxy.async; ${CLUSTER_SYNC}`;

/** Leaves `%p1` false if the bytes never come, so that a wrong count does not hang the GPU. */
const AWAIT_BYTES = `mov.b32 %t3, 0;
  again: mbarrier.test_wait.parity.shared.b64 %p1, [gate], 0; add.u32 %t3, %t3, 1;
  setp.lt.and.u32 %p2, %t3, 20000, !%p1; @%p2 bra again;`;

const FINISH_STORES = '@%p0 cp.async.bulk.commit_group; @%p0 cp.async.bulk.wait_group 0;';

/** `tile` has 32 bytes for each thread, at `%t0`, as `%cell` has. Both start with its operand. */
const TILE = `.shared .align 128 .b8 tile[4096], other[4096]; mov.u32 %t0, tile; mad.lo.u32 %t0, %thread, 32, %t0;
  mov.u32 %t1, other; mad.lo.u32 %t1, %thread, 32, %t1;
  st.shared.b64 [%t0], %a0; st.shared.b64 [%t1], %a1; st.global.b64 [%cell], %a2;`;

function plainCopies(): Case[] {
  const options = { cluster: 2, randomRows: 256 };
  const copy = (opcode: string, issue: string) =>
    forms(`cp.async.bulk.${opcode}`, 'b64 pred <- words words words', {
      ...options,
      code: `${TILE} ${expectBytes(2048)} ${issue} ${AWAIT_BYTES}
        ld.shared.b64 %d0, [%t0]; mov.pred %d1, %p1; ${CLUSTER_SYNC}`,
    });
  return [
    ...copy(
      TO_SHARED,
      '@%p0 cp.async.bulk.prefetch.L2.global [%cell], 64; @%p0 $op [tile+32], [%cell+64], 2048, [gate];',
    ),
    ...copy(
      `${TO_SHARED}.multicast::cluster`,
      `mov.u32 %t2, %cluster_ctarank; setp.eq.and.u32 %p3, %t2, 1, %p0; mov.b16 %h0, 3;
      @%p3 $op [tile], [%cell], 2048, [gate], %h0;`,
    ),
    ...copy(
      'shared::cluster.shared::cta.mbarrier::complete_tx::bytes',
      `mov.u32 %t2, %cluster_ctarank; xor.b32 %t2, %t2, 1; mapa.shared::cluster.u32 %t3, %t0, %t2;
      mov.u32 %t1, gate; mapa.shared::cluster.u32 %t2, %t1, %t2; @%p0 $op [%t3], [other], 2048, [%t2];`,
    ),
    ...forms('cp.async.bulk.global.shared::cta.bulk_group', 'b64 <- words words words', {
      code: `${TILE} fence.proxy.async; bar.sync 0; setp.eq.u32 %p0, %thread, 0;
        @%p0 $op [%cell+32], [tile], 2048; ${FINISH_STORES} bar.sync 0; ld.volatile.global.b64 %d0, [%cell];`,
    }),
  ];
}

const TILE_BYTES = 4096;
const ELEMENT_BYTES = { u8: 1, f16: 2, f32: 4, f64: 8 };

function randomColumn(role: Column['role'], name: string, bytes: number): Column {
  const random = new Random(name);
  const words = Array.from({ length: bytes / 8 }, () => random.bits(64));
  return { role, name, type: 'b32', data: packValues(words, 'b64') };
}

/** Fills shared memory from `tile`, copies a box at a corner, and writes shared memory back. */
function tensorCopy(
  direction: 'load' | 'store',
  type: Tensor['type'],
  options: TensorMapOptions,
  corner: number[],
  skip = 0,
): Case {
  const bytes = options.box.reduce((product, extent) => product * extent, ELEMENT_BYTES[type]);
  const opcode = `cp.async.bulk.tensor.${corner.length}d`;
  const box = `[%w1, {${corner.toReversed().join(', ')}}]`;
  const copy =
    direction === 'load'
      ? `@%p0 ${opcode}.${TO_SHARED} [tile+${skip}], ${box}, [gate]; ${AWAIT_BYTES} @!%p1 exit;`
      : `@%p0 ${opcode}.global.shared::cta.bulk_group ${box}, [tile+${skip}]; ${FINISH_STORES}`;
  const move = (from: string, to: string) =>
    [0, 8, 16, 24].map((at) => `ld.${from}+${at}]; st.${to}+${at}], %w2;`).join(' ');
  const ptx = `.version 8.3\n.target sm_90\n.address_size 64
    .visible .entry copy(.param .align 64 .b8 map[128], .param .u64 out) {
    .reg .pred %p<3>; .reg .b32 %t<4>, %thread; .reg .b64 %w<3>; .shared .align 1024 .b8 tile[${TILE_BYTES}];
    mov.u32 %thread, %tid.x; ld.param.u64 %w0, [out]; mad.wide.u32 %w0, %thread, 32, %w0;
    mov.u32 %t0, tile; mad.lo.u32 %t0, %thread, 32, %t0; mov.b64 %w1, map; cvta.param.u64 %w1, %w1;
    ${move('global.b64 %w2, [%w0', 'shared.b64 [%t0')} ${expectBytes(bytes)} ${copy}
    ${move('shared.b64 %w2, [%t0', 'global.b64 [%w0')} ret; }\n`;
  const tensor = randomColumn(direction === 'load' ? 'input' : 'output', 'tensor', 4096);
  return {
    id: `${opcode} (${direction} ${type} ${JSON.stringify(options)} at ${corner} + ${skip})`,
    ptx,
    entry: 'copy',
    shape: { grid: 1, block: 128, cluster: 1 },
    args: [{ ...tensor, tensor: { type, options } }, randomColumn('output', 'tile', TILE_BYTES)],
    rowWise: false,
  };
}

function tensorCopies(direction: 'load' | 'store'): Case[] {
  const copy = tensorCopy.bind(undefined, direction);
  const ragged = { shape: [11, 27], strides: [32], box: [8, 16] };
  return [
    copy('f32', { shape: [1000], box: [64] }, [960]),
    ...([0, 32, 64, 128] as const).map((swizzle) =>
      copy('f16', { shape: [24, 80], box: [16, swizzle / 2 || 24], swizzle }, [3, 8]),
    ),
    copy('f16', { shape: [24, 80], box: [16, 64], swizzle: 128 }, [3, 8], 384),
    copy('f16', { shape: [24, 80], box: [16, 16], swizzle: 128 }, [3, 8]),
    copy('f16', { shape: [24, 80], box: [16, 24], swizzle: 64 }, [3, 8]),
    copy('u8', ragged, [7, 16]),
    copy('f32', ragged, [7, 16]),
    copy('f32', { shape: [5, 6, 8], box: [2, 3, 4] }, [4, 1, 4]),
    copy('f64', { shape: [3, 4, 5, 4], box: [2, 2, 3, 2] }, [1, 3, 1, 2]),
    copy('u8', { shape: [2, 3, 4, 5, 32], box: [2, 2, 2, 2, 16] }, [0, 2, 1, 4, 16]),
    ...(direction === 'store' ? [] : (['f16', 'f32', 'f64'] as const)).map((type) =>
      copy(type, { ...ragged, box: [16, 32], fill: 'nan' }, [-2, type === 'f16' ? 8 : -4]),
    ),
  ];
}

export const bulkCopyCases = (): Case[] => [
  ...plainCopies(),
  ...tensorCopies('load'),
  ...tensorCopies('store'),
];
