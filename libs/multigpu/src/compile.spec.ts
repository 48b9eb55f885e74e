import { findNvrtc, i32 } from '@warpline/cuda-core';
import { openGroup } from '.';
import { leaks, simulated, twoContexts, twoPartitions } from './testing/machines';
import { failureOf, oneThread, useGroup } from './testing/rig';

const source = `
  __managed__ int total;
  template <int STEP> __global__ void add() { total += STEP * SCALE; }`;
const options = { defines: { SCALE: 10 }, nameExpressions: ['add<3>'], cache: false };

function hasNvrtc() {
  try {
    return Boolean(findNvrtc());
  } catch {
    return false;
  }
}

async function totalIn(group) {
  using module = await group.compile(source, options);
  const total = module.managed('total', i32);
  total.view[0] = 1;
  for (const add of module.kernel('add<3>', [])) {
    add.launch(oneThread);
    group.barrier();
  }
  return (await total.download())[0];
}

const [suite, note] = hasNvrtc() ? [describe, ''] : [describe.skip, ' (skipped: needs NVRTC)'];

suite.each([twoContexts, twoPartitions])(`$name${note}`, (layout) => {
  const rig = useGroup(layout);

  test('share the managed variables of what the group compiles', async () => {
    expect(await totalIn(rig.group)).toBe(61);
  });
});

suite(`compiling${note}`, () => {
  test('suits the oldest of different devices', async () => {
    await using group = await openGroup(
      simulated({ devices: [{ profile: 'gb10' }, { profile: 'h100' }] }).cuda,
    );
    expect(await totalIn(group)).toBe(61);
  });

  test('leaves nothing behind when the group is disposed meanwhile', async () => {
    const { cuda, driver } = simulated({ devices: 2 });
    const group = await openGroup(cuda);
    const failure = failureOf(() => group.compile(source, options));
    await group[Symbol.asyncDispose]();
    expect(await failure).toMatchObject({ code: 'DISPOSED' });
    expect(leaks(driver)).toEqual([]);
  });
});
