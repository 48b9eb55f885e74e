import type * as Bars from 'cli-progress';
import { size } from './terminal';

/** A bar on stderr that is cleared when disposed. It shows only on a terminal. */
export function progressBar(
  title: string,
  totalBytes: number,
): Disposable & { update(bytesDone: number): void } {
  if (!process.stderr.isTTY) return { update: () => undefined, [Symbol.dispose]: () => undefined };
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- It is 21 modules.
  const { Presets, SingleBar } = require('cli-progress') as typeof Bars;
  const bar = new SingleBar(
    {
      format: `${title} {bar} {percentage}%  {value} of {total}`,
      formatValue: (value, _, field) => (field === 'percentage' ? String(value) : size(value)),
      barsize: 30,
      clearOnComplete: true,
      // Cut long lines rather than turn wrapping off, which a killed process could not undo.
      linewrap: true,
    },
    Presets.shades_classic,
  );
  bar.start(totalBytes, 0);
  return { update: (bytesDone) => bar.update(bytesDone), [Symbol.dispose]: () => bar.stop() };
}
