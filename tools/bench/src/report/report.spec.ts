import { type Metric, Report } from './report';

const cost = (...targets): Metric => ({ title: 'A job', unit: 'ms', better: 'lower', targets });

it('judges medians against the peers of the same run, and only those', () => {
  const against = (metric, peer) => ({ bound: 1, of: [metric, peer] });
  const report = new Report('test', {
    first: cost(against('first', 'C'), against('first', 'absent'), against('later', 'CuPy')),
    later: cost(),
  });
  for (const first of [4, 9, 5]) report.add('Warpline', { first });
  report.add('C', { first: 4 });
  report.add('CuPy', { later: 10 });
  const rows = report.rows();
  expect(rows).toMatchObject([{ warpline: [4, 9, 5], peers: { C: [4], CuPy: [10] } }]);
  expect(report.verdicts(rows[0])).toMatchObject([
    { reached: 1.25, met: false },
    { reached: 0.5, met: true },
  ]);
});
