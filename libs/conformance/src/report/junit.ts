import { create, type XMLElement } from 'xmlbuilder';
import { type CaseResult, type Counts, nameDevices, type Report } from './report';

type Property = readonly [name: string, value: string | number | undefined];

function addProperties(parent: XMLElement, properties: readonly Property[]): void {
  const present = properties.filter(([, value]) => value !== undefined);
  if (present.length === 0) return;
  const list = parent.ele('properties');
  for (const [name, value] of present) list.ele('property', { name, value });
}

function deviceProperties(report: Report, ordinals: readonly number[]): Property[] {
  return nameDevices(report, ordinals).map((device, i) => [`device.${ordinals[i]}`, device]);
}

function totals({ passed, failed, skipped }: Counts, seconds: number) {
  const tests = passed + failed + skipped;
  return { tests, failures: failed, errors: 0, skipped, time: seconds.toFixed(3) };
}

function addCase(suite: XMLElement, report: Report, result: CaseResult): void {
  const { id, name, devices, status, reason, seconds, bandwidth, output } = result;
  const element = suite.ele('testcase', {
    classname: result.suite,
    name: id,
    time: seconds.toFixed(3),
  });
  addProperties(element, [
    ['description', name],
    ['bandwidth', bandwidth],
    ...deviceProperties(report, devices),
  ]);
  if (status === 'skipped') element.ele('skipped', { message: reason });
  if (status === 'failed') {
    const text = [name, reason, ...nameDevices(report, devices)].join('\n');
    element.ele('failure', { message: reason }, text);
  }
  if (output) element.ele('system-out', {}, output);
}

/** A report as JUnit XML. A run that is not ok always has a failure in it, even when no case failed. */
export function junitXml(report: Report): string {
  const { backend, driver, driverVersion, seed, startedAt, problem } = report;
  const unexplained = !report.ok && report.failed === 0;
  const counts = unexplained ? { ...report, failed: 1 } : report;
  // XML cannot hold most control characters, even as references.
  const root = create('testsuites', { encoding: 'UTF-8', invalidCharReplacement: '\ufffd' });
  root.att({ name: 'warpline conformance', ...totals(counts, report.seconds) });
  const ordinals = report.devices.map(({ ordinal }) => ordinal);
  const addSuite = (name: string, suiteCounts: Counts, seconds: number) => {
    const attributes = { name, ...totals(suiteCounts, seconds), timestamp: startedAt };
    const suite = root.ele('testsuite', attributes);
    addProperties(suite, [
      ...Object.entries({ backend, driver, driverVersion, seed }),
      ...deviceProperties(report, ordinals),
    ]);
    return suite;
  };

  for (const result of report.suites) {
    const suite = addSuite(result.name, result, result.seconds);
    for (const each of report.cases) if (each.suite === result.name) addCase(suite, report, each);
  }
  if (unexplained) {
    addSuite('run', { passed: 0, failed: 1, skipped: 0 }, 0)
      .ele('testcase', { classname: 'run', name: 'run/complete', time: 0 })
      .ele('failure', { message: problem }, report.unavailable?.message ?? problem);
  }
  return `${root.end({ pretty: true })}\n`;
}
