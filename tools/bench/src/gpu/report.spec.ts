import { Report } from './report';

it('judges medians against the peers of the same run, and only those', () => {
  const report = new Report();
  for (const launch of [4, 9, 5]) report.add('Warpline', { launch, pinnedUpload: 50 });
  report.add('C', { launch: 4, pinnedUpload: 51 });
  report.add('CuPy', { launch: 10 });
  const [launch, upload] = report.rows();
  expect(launch.contenders.Warpline).toMatchObject({ median: 5, min: 4, max: 9 });
  expect(launch.targets.map(({ reached, met }) => [reached, met])).toEqual([
    [1.25, false],
    [null, null],
    [0.5, true],
  ]);
  expect(upload.targets).toMatchObject([{ met: true }]);
});
