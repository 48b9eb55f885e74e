import type { Run } from '../report/run';
import { chart } from './chart';
import { figuresOf } from './figure';
import { benchmarkTable } from './tables';

const run = (machine, time, peerTime, speed): Run => ({
  benchmark: 'test',
  machine,
  rows: [
    { metric: 't', title: 'a*b', unit: 'ms', better: 'lower', warpline: time, peers: peerTime },
    {
      metric: 's',
      title: 'R&D',
      unit: 'GB/s',
      better: 'higher',
      warpline: speed,
      peers: { C: [8] },
    },
  ],
});
const runs = [run('A', [1, 2, 9], { C: [4] }, [4]), run('B', [10], { C: [30], D: [10] }, [4])];

it('takes each ratio within a run, gives ranges over runs, and marks where a peer wins', () => {
  expect(benchmarkTable(runs).split('\n')).toEqual([
    'Measured on A; and on B.',
    '',
    '| Work | Warpline | Beside | Ratio |',
    '| --- | --- | --- | --- |',
    '| a\\*b | 2–10 ms | C 4–30<br>D 10 | 2.00–3.00×<br>1.00× |',
    '| R&D | 4 GB/s | C 8 | **0.50×** |',
  ]);
});

it('draws a doubling and a halving as long as each other, on opposite sides', () => {
  const svg = chart([...figuresOf(runs).values()]);
  const bars = [...svg.matchAll(/<rect x="(\d+)".*?width="(\d+)"/g)];
  const [double, level, half] = bars.map(([, x, width]) => ({ x: +x, width: +width }));
  expect([level.width, double.x]).toEqual([0, level.x]);
  expect(half).toEqual({ x: level.x - double.width, width: double.width });
  expect(svg).toContain('R&#38;D');
});
