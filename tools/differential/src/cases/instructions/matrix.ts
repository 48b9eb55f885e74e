import { expand } from 'brace-expansion';
import type { Case } from '../case';
import { forms } from '../instruction-case';

/** Eight warps, for the eight kinds of operand in the `Terms` and `Sum` domains. */
const EVERY_KIND = { randomRows: 256 };

const BITS: Record<string, number> = { f16: 16, bf16: 16, s8: 8, u8: 8 };
const bitsOf = (type: string) => BITS[type] ?? 32;
const termsOf = (type: string) => (bitsOf(type) === 8 ? 'bytes' : `${type}Terms`);
const sumOf = (type: string) => (type === 's32' ? 'nearLimits' : `${type}Sum`);
const resultOf = (type: string) => (type === 'f16' ? 'f16x2' : type);
const repeat = (word: string, count: number) => `${word} `.repeat(count);
const list = (name: string, count: number, first = 0) =>
  `{${Array.from({ length: count }, (_, index) => `%${name}${first + index}`).join(', ')}}`;
const shapeOf = (opcode: string) => (/m(\d+)n(\d+)k(\d+)/.exec(opcode) ?? []).slice(1).map(Number);
const typesOf = (opcode: string) => opcode.match(/\b(b?f16|t?f32|[su]8|s32)\b/g) ?? [];
/** The registers in each lane that hold so many elements. */
const registers = (elements: number, type: string) => (elements * bitsOf(type)) / 1024;

function mma(opcode: string): Case[] {
  const [m, n, k] = shapeOf(opcode);
  const [d, a, b, c] = typesOf(opcode) as string[];
  const products = m === 8 && k === 4 ? 4 : 1;
  const [inD, inA, inB, inC] = [
    registers(products * m * n, d),
    registers(products * m * k, a),
    registers(products * n * k, b),
    registers(products * m * n, c),
  ];
  const operands = repeat(termsOf(a), inA + inB) + repeat(sumOf(c), inC);
  return forms(opcode, `${repeat(resultOf(d), inD)} <- ${operands}`, {
    ...EVERY_KIND,
    code: `$op ${list('d', inD)}, ${list('a', inA)}, ${list('a', inB, inA)}, ${list('a', inC, inA + inB)};`,
  });
}

/** Gives each warp `bytes` of shared memory, at `%t0`, and puts the lane's number in `%t1`. */
const warpTile = (bytes: number) => `.shared .align 128 .b8 tiles[${4 * bytes}];
  shr.u32 %t0, %thread, 5; mov.u32 %t1, tiles; mad.lo.u32 %t0, %t0, ${bytes}, %t1; mov.u32 %t1, %laneid;`;

function matrixMove(opcode: string): Case[] {
  const count = Number(/\.x(\d)/.exec(opcode)?.[1]);
  const loads = opcode.startsWith('ld');
  const address = opcode.includes('shared') ? '[%t3]' : '[%w0]';
  // The rows are taken out of order.
  const setup = `${warpTile(512)} mad.lo.u32 %t2, %t1, 16, %t0;
    mul.lo.u32 %t3, %t1, 5; and.b32 %t3, %t3, 31; mad.lo.u32 %t3, %t3, 16, %t0;
    cvt.u64.u32 %w0, %t3; cvta.shared.u64 %w0, %w0;
    st.shared.v4.b32 [%t2], ${loads ? list('a', 4) : '{0, 0, 0, 0}'}; bar.sync 0;`;
  const move = loads
    ? `$op ${list('d', count)}, ${address};`
    : `$op ${address}, ${list('a', count)}; bar.sync 0; ld.shared.v4.b32 ${list('d', 4)}, [%t2];`;
  return forms(opcode, `${repeat('b32', loads ? count : 4)} <- ${repeat('bytes', 4)}`, {
    code: setup + move,
  });
}

/** The layout of a fragment is not defined, so the matrices go from memory to memory. */
function wmma(opcode: string): Case[] {
  const [m, n, k] = shapeOf(opcode);
  const types = typesOf(opcode) as string[];
  const [d, a, c] = [types[0], types.length > 2 ? types[1] : 'f16', types[types.length - 1]];
  const [orderA, orderB] = opcode.match(/row|col/g) as string[];
  const [inA, inB] = [m, n].map((rows) => (a === 'f16' ? 8 : registers(rows * k, a)));
  const [inC, inD] = [c, d].map((type) => registers(m * n, type));
  const form = (order: string, type: string) =>
    `sync.aligned.${order}.m${m}n${n}k${k}.shared.${type}`;
  const fill = (at: number, first: number) =>
    `st.shared.v4.b32 [%t2+${at}], ${list('a', 4, first)};
     st.shared.v4.b32 [%t2+${at + 16}], ${list('a', 4, first + 4)};`;
  // Eight bytes are too few for a stride.
  const strideB = orderB === 'row' && n * bitsOf(a) < 128 ? ', 16' : '';
  const strideA = orderA === 'col' && m * bitsOf(a) < 128 ? ', 16' : '';
  return forms(
    opcode,
    `${repeat(resultOf(d), 8)} <- ${repeat(termsOf(a), 16)} ${repeat(sumOf(c), 8)}`,
    {
      ...EVERY_KIND,
      code: `${warpTile(3072)} .reg .b32 %x<8>, %y<8>, %z<8>, %sum<8>; mad.lo.u32 %t2, %t1, 32, %t0;
        ${fill(0, 0)} ${fill(1024, 8)} ${fill(2048, 16)} bar.sync 0;
        wmma.load.a.${form(orderA, a)} ${list('x', inA)}, [%t0]${strideA};
        wmma.load.b.${form(orderB, a)} ${list('y', inB)}, [%t0+1024]${strideB};
        wmma.load.c.${form(orderA, c)} ${list('z', inC)}, [%t0+2048];
        $op ${list('sum', inD)}, ${list('x', inA)}, ${list('y', inB)}, ${list('z', inC)}; bar.sync 0;
        wmma.store.d.${form(orderB, d)} [%t0+2048], ${list('sum', inD)}; bar.sync 0;
        ld.shared.v4.b32 ${list('d', 4)}, [%t2+2048]; ld.shared.v4.b32 ${list('d', 4, 4)}, [%t2+2064];`,
    },
  );
}

/** Programs do rely on the layouts of the commonest shape. */
const wmmaLayout = (part: string, type: string) =>
  forms(
    `wmma.load.${part}.sync.aligned.{row,col}.m16n16k16.shared.${type}`,
    `${repeat('b32', 8)} <- ${repeat('bytes', 8)}`,
    {
      code: `${warpTile(1024)} mad.lo.u32 %t2, %t1, 32, %t0; st.shared.v4.b32 [%t2], ${list('a', 4)};
        st.shared.v4.b32 [%t2+16], ${list('a', 4, 4)}; bar.sync 0; $op ${list('d', 8)}, [%t0], 16;`,
    },
  );

export const matrixCases = (): Case[] => [
  ...[
    '{m16n8k8,m16n8k16}.row.col.{f32.f16.f16.f32,f16.f16.f16.f16,f32.bf16.bf16.f32}',
    '{m16n8k4,m16n8k8}.row.col.f32.tf32.tf32.f32',
    '{m8n8k16,m16n8k16,m16n8k32}.row.col{,.satfinite}.s32.{s8,u8}.{s8,u8}.s32',
    'm8n8k4.{row,col}.{row,col}.{f32.f16.f16.f32,f32.f16.f16.f16,f16.f16.f16.f16}',
  ].flatMap((pattern) => expand(`mma.sync.aligned.${pattern}`).flatMap(mma)),
  ...expand('{ld,st}matrix.sync.aligned.m8n8.x{1,2,4}{,.trans}{,.shared}.b16').flatMap(matrixMove),
  ...forms('movmatrix.sync.aligned.m8n8.trans.b16', 'b32 <- bytes'),
  ...[
    '{row.col,col.row}.{m16n16k16,m32n8k16,m8n32k16}.{f32.f32,f16.f16,f32.bf16.bf16.f32,s32.s8.s8.s32}',
    'row.row.m16n16k16.{f32.f16,f16.f32,s32.u8.u8.s32,s32.s8.s8.s32.satfinite}',
    '{row.col,col.row}.m16n16k8.f32.tf32.tf32.f32',
  ].flatMap((pattern) => expand(`wmma.mma.sync.aligned.${pattern}`).flatMap(wmma)),
  ...wmmaLayout('{a,b}', 'f16'),
  ...wmmaLayout('c', 'f32'),
];

/** The bits of a word of elements that can be changed while leaving their exponents. */
const FREE_BITS: Record<string, number> = { f16: 0x83ff83ff, bf16: 0x807f807f, tf32: 0x807fffff };
const SWIZZLES = { none: 0, '128B': 1, '64B': 2, '32B': 3 };

interface WarpgroupForm {
  swizzle?: keyof typeof SWIZZLES;
  inRegisters?: boolean;
  /** Whether to add to D, the signs of A and B, and whether they are transposed. */
  switches: string;
  /** Bytes added to both matrices' addresses, as a kernel does to step along k. */
  skip?: number;
  baseOffset?: number;
}

function wgmma(pattern: string, form: WarpgroupForm): Case[] {
  const { swizzle = '128B', inRegisters, switches, skip = 0, baseOffset = 0 } = form;
  return expand(`wgmma.mma_async.sync.aligned.${pattern}`).flatMap((opcode) => {
    const [d, a] = typesOf(opcode) as string[];
    const inD = registers(16 * shapeOf(opcode)[1], d);
    // The two strides differ, so that taking one for the other shows.
    const describe = (into: string, start: number) => `add.u32 %t1, %t0, ${start + skip};
      shr.u32 %t1, %t1, 4; or.b32 %t1, %t1, ${(3072 >> 4) << 16};
      mov.b32 %t2, ${((SWIZZLES[swizzle] << 30) | (baseOffset << 17) | (1024 >> 4)) >>> 0};
      mov.b64 ${into}, {%t1, %t2};`;
    const sums = Array.from(
      { length: inD },
      (_, index) => `mov.b32 %d${index}, %a${4 + (index % 4)};`,
    );
    const operands = `${repeat(termsOf(a), 4)} ${repeat(sumOf(d), 4)}`;
    return forms(opcode, `${repeat(resultOf(d), inD)} <- ${operands}`, {
      target: 'sm_90a',
      label: JSON.stringify(form).replaceAll('"', '').slice(1, -1),
      code: `.shared .align 1024 .b8 tiles[36864]; mov.u32 %t0, tiles; mov.b32 %t1, %thread;
        fill: mul.lo.u32 %t2, %t1, 0x9e3779b1; and.b32 %t2, %t2, ${FREE_BITS[a] ?? -1};
        xor.b32 %t2, %t2, %a0; mad.lo.u32 %t3, %t1, 4, %t0; st.shared.b32 [%t3], %t2;
        add.u32 %t1, %t1, 128; setp.lt.u32 %p0, %t1, 9216; @%p0 bra fill;
        fence.proxy.async.shared::cta; bar.sync 0;
        ${describe('%w0', 12288)} ${describe('%w1', 0)} ${sums.join(' ')}
        wgmma.fence.sync.aligned;
        $op ${list('d', inD)}, ${inRegisters ? list('a', 4) : '%w0'}, %w1, ${switches};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;`,
    });
  });
}

// A warpgroup's operands are mixed in shared memory, so these take the domain's first kinds only.
export const warpgroupCases = (): Case[] => [
  ...(Object.keys(SWIZZLES) as (keyof typeof SWIZZLES)[]).flatMap((swizzle) => [
    ...wgmma('m64n24k16.f32.f16.f16', { swizzle, switches: '1, 1, 1, 0, 0' }),
    ...wgmma('m64n80k16.f16.f16.f16', { swizzle, switches: '0, 1, 1, 1, 1' }),
    ...wgmma('m64n16k16.f32.bf16.bf16', { swizzle, inRegisters: true, switches: '1, -1, 1, 1' }),
  ]),
  ...[32, 96].flatMap((skip) =>
    wgmma('m64n8k16.f32.f16.f16', { skip, switches: '0, 1, -1, 0, 0' }),
  ),
  ...[0, 3].flatMap((baseOffset) =>
    wgmma('m64n8k16.f32.f16.f16', { skip: 384, baseOffset, switches: '1, -1, -1, 0, 0' }),
  ),
  ...wgmma('m64n256k16.f16.f16.f16', { inRegisters: true, switches: '1, 1, 1, 0' }),
  ...[false, true].flatMap((inRegisters) => [
    ...wgmma('m64n16k8.f32.tf32.tf32', { inRegisters, switches: '1, 1, -1' }),
    ...wgmma('m64n16k32{,.satfinite}.s32.{s8.u8,u8.s8}', { inRegisters, switches: '1' }),
  ]),
];
