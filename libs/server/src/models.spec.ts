import { openCuda } from '@warpline/cuda-core';
import { hostTierFor } from './models';
import { mixtralFolder } from './testing/model-folders';
import { own, serve } from './testing/scripted';

const backend = process.env.WARPLINE_TEST_BACKEND === 'cuda' ? 'cuda' : 'sim';

it('serves a mixture that is larger than the budget beside another model, as if it were resident', async () => {
  const on = own(openCuda({ backend }).device(0).primaryContext());
  const models = { large: mixtralFolder(32), small: mixtralFolder(2) };
  const run = async (options) => {
    const { client, url, onError } = await serve(models, { on, ...options });
    const ask = (model) =>
      client.completions.create({ model, prompt: [65], max_tokens: 2, seed: 1, logprobs: 1 });
    const answers = [...(await Promise.all(['large', 'small'].map(ask))), await ask('large')];
    const text = await (await fetch(`${url}/metrics`)).text();
    const metric = (name) =>
      Number(RegExp(`^warpline_${name}{model="large"} (.*)`, 'm').exec(text)[1]);
    expect(onError.mock.calls).toEqual([]);
    return { choices: answers.map(({ choices }) => choices), metric };
  };
  const resident = await run({ budget: 4e6 });
  expect(resident.metric('expert_misses_total')).toBe(0);
  const { choices, metric } = await run({ budget: 750e3 });
  expect(choices).toEqual(resident.choices);
  const misses = metric('expert_misses_total');
  expect(misses).toBeGreaterThan(0);
  // Two requests, of two steps, through two layers that each use two experts.
  expect(metric('expert_hits_total') + misses).toBe(16);
  expect(metric('expert_missed_bytes_total')).toBe(misses * 12_288);
});

it('has a host tier only for models that will be swapped, within half of the host but for a mixture', () => {
  const [small, large] = [{ bytes: 4e9 }, { bytes: 40e9 }];
  const mixture = { ...large, isMixture: true };
  const tiers = [
    hostTierFor([small, small], 12e9, 64e9),
    hostTierFor([large], 12e9, 64e9),
    hostTierFor([small, small], 11e9, 64e9),
    hostTierFor([small, large], 11e9, 64e9),
    hostTierFor([small, mixture], 11e9, 64e9),
    hostTierFor([small, mixture], 11e9, 42e9),
  ];
  expect(tiers).toEqual([undefined, undefined, 8e9 + 2 ** 22, 32e9, 40e9 + 2 ** 21, 21e9]);
});
