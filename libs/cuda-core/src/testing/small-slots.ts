// Imported first by specs whose cost is in the bytes that fill slots. On a GPU they keep the real sizes.
import { tuning } from '../transfer/tuning';

if (process.env.WARPLINE_TEST_BACKEND !== 'cuda') {
  for (const size of [
    'slotBytes',
    'shareBytes',
    'stagedReadBytes',
    'laneBytes',
    'inlineCopyBytes',
  ] as const) {
    tuning[size] /= 16;
  }
}
