import { readdirSync, readFileSync } from 'node:fs';
import { growDescriptorTableInBackground } from './descriptor-table';

const tableSize = () =>
  Number(/FDSize:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]);

(process.platform === 'linux' ? it : it.skip)(
  'grows the table of descriptors, and opens none (needs Linux)',
  async () => {
    growDescriptorTableInBackground();
    while (tableSize() < 512) await new Promise((resolve) => setImmediate(resolve));
    expect(readdirSync('/dev/fd')).not.toContain('511');
  },
);
