// Times opening models and looking up ranges. It needs no GPU.
// Usage: node tools/bench/dist/models/main.js
import { openCuda } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';
import { Report } from '../report/report';
import { measureLookupScaling } from './lookups';
import { measureOpenScaling, measureVocabulary } from './opening';

async function main(): Promise<void> {
  // A lookup calls no driver function, so the backend makes no difference to it.
  using context = openCuda({ driver: simulatedDriver() }).device(0).primaryContext();
  const report = new Report('models', {});
  await measureVocabulary(report);
  await measureOpenScaling(report);
  await measureLookupScaling(report, context);
  report.finish();
}

void main();
