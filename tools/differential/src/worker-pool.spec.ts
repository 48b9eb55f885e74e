// The build, because the pool looks for its worker beside itself.
const { runAll } = require('../dist/worker-pool');

const launch = (body: string) => ({
  ptx: `.version 8.0\n.target sm_70\n.address_size 64
    .visible .entry k(.param .u64 out) { .reg .b64 %out; ld.param.u64 %out, [out]; ${body} ret; }`,
  entry: 'k',
  shape: { grid: 1, block: 1 },
  args: [{ role: 'output', name: 'out', type: 'u8', data: new Uint8Array(1) }],
});

test('a case that faults or does not load costs only itself', async () => {
  const good = launch('st.global.u8 [%out], 7;');
  const launches = [launch('trap;'), good, launch('{'), good];
  const [trapped, afterTrap, malformed, afterMalformed] = await runAll('sim', launches, {
    jobs: 1,
    timeout: 50,
  });
  expect(trapped).toMatchObject({
    error: expect.stringContaining('LAUNCH_FAILED'),
    poisoned: true,
  });
  expect(malformed.error).toContain('CUDA_ERROR_INVALID_PTX');
  expect([...afterTrap.outputs, ...afterMalformed.outputs]).toEqual([7, 7]);
});

test('a case that never ends is given up', async () => {
  const [endless] = await runAll('sim', [launch('again: bra again;')], { jobs: 1, timeout: 1 });
  expect(endless.error).toBe('no answer in 1 s');
});
