import { bool, type DeviceSlice, ptr, struct, u32, u64 } from '@warpline/cuda-core';
import { check, checkEqual } from '../case/checks';
import type { Rig } from '../case/rig';
import { defineSuite } from '../case/suite';
import { sized } from '../fixtures/launcher';
import { patternsModule } from '../kernels/generated';
import { KIB, MIB, mix, range, words } from '../reference/words';

/** As in patterns.cu. */
interface Pattern {
  readonly base: number;
  readonly addressMask: number;
  readonly hashMask: number;
}

const ALL = 0xffffffff;
const PATTERN = struct({ base: u32, addressMask: u32, hashMask: u32 });
const SAMPLE_WORDS = 1024;

const solid = (base: number): Pattern => ({ base, addressMask: 0, hashMask: 0 });
const inverse = (pattern: Pattern): Pattern => ({ ...pattern, base: ~pattern.base >>> 0 });
const hex = (value: number | bigint) => `0x${value.toString(16)}`;

function wordOf({ base, addressMask, hashMask }: Pattern, index: number): number {
  const address = (index + Math.imul(Math.floor(index / 2 ** 32), 0x9e3779b1)) >>> 0;
  return (base ^ (address & addressMask) ^ (mix(address) & hashMask)) >>> 0;
}

/** Most of the device's free memory, or a quarter where the host lives in it too. */
function allocateMost(rig: Rig): DeviceSlice<'u32'> {
  const share = rig.device.attribute('INTEGRATED') ? 0.25 : 0.8;
  const mebibytes = Math.max(1, Math.floor((share * rig.context.memoryInfo().free) / MIB));
  return rig.own(rig.context.alloc(u32, sized(rig, 96 * KIB, mebibytes * MIB) / 4));
}

function testerOn(rig: Rig) {
  const memory = allocateMost(rig);
  const module = rig.load(patternsModule.ptx);
  const writePattern = module.kernel('writePattern', [ptr(u32), u64, PATTERN]);
  const checkPattern = module.kernel('checkPattern', [ptr(u64), ptr(u32), u64, PATTERN, bool]);
  const shape = { grid: sized(rig, 2, 8 * rig.device.sms), block: 256 };

  /** The host reads a little too, in case the two kernels agree with each other and are both wrong. */
  async function sample(pattern: Pattern): Promise<void> {
    for (const start of [0, memory.length - SAMPLE_WORDS]) {
      const found = await memory.slice(start, start + SAMPLE_WORDS).download();
      checkEqual(
        found,
        words(SAMPLE_WORDS, (i) => wordOf(pattern, start + i)),
        `From word ${start}`,
      );
    }
  }

  return {
    memory,
    write: (pattern: Pattern) => writePattern.launch(shape, memory, memory.length, pattern),
    async verify(pattern: Pattern, { invert = false } = {}): Promise<void> {
      const findings = await rig.upload(BigUint64Array.of(0n, 2n ** 64n - 1n, 0n));
      checkPattern.launch(shape, findings, memory, memory.length, pattern, invert);
      const [right, first, bits] = await findings.download();
      const wrong = `${memory.length - Number(right)} of ${memory.length} words`;
      const where = `the first at byte ${hex(4n * first)}, which should hold ${hex(wordOf(pattern, Number(first)))}`;
      check(bits === 0n, `${wrong} are wrong, in bits ${hex(bits)}: ${where}`);
      check(right === BigInt(memory.length), `${wrong} were not checked`);
      await sample(invert ? inverse(pattern) : pattern);
    },
  };
}

async function checkWithInverses(rig: Rig, patterns: Pattern[]): Promise<void> {
  const { write, verify } = testerOn(rig);
  for (const pattern of patterns.flatMap((each) => [each, inverse(each)])) {
    write(pattern);
    await verify(pattern);
  }
}

export const memoryPattern = defineSuite('memory-pattern', [
  {
    id: 'solid',
    name: 'Memory that the driver fills with zeros, ones and alternating bits holds them',
    async run(rig) {
      const { memory, verify } = testerOn(rig);
      for (const word of [0, ALL, 0x55555555, 0xaaaaaaaa]) {
        memory.fill(word);
        await verify(solid(word));
      }
    },
  },
  {
    id: 'own-address',
    name: 'Each word holds its own address and then the complement, so no two words are one cell',
    run: (rig) => checkWithInverses(rig, [{ ...solid(0), addressMask: ALL }]),
  },
  {
    id: 'walking-bits',
    name: 'A one among zeros, and a zero among ones, walk through every byte',
    run: (rig) =>
      checkWithInverses(
        rig,
        range(8).map((bit) => solid((0x01010101 << bit) >>> 0)),
      ),
  },
  {
    id: 'moving-inversions',
    name: 'Random words are checked and inverted in place, four times over',
    async run(rig) {
      const { write, verify } = testerOn(rig);
      let pattern = { ...solid(rig.random.bits(u32, 1)[0]), hashMask: ALL };
      write(pattern);
      for (let round = 0; round < 4; round++) {
        await verify(pattern, { invert: true });
        pattern = inverse(pattern);
      }
      await verify(pattern);
    },
  },
]);
