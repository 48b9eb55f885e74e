import type { PageMemory } from './batch';
import type { PageSource } from './pages';
import { isOutOfMemory, type Residence } from './residence';
import type { Stage } from './stage';

/** The most memory of a device that pages keep, unused, for their prefixes. */
const KEEP_BYTES = 4 * 2 ** 30;

/** Pages that have a piece on every stage, within the bytes that `room` allows on each. */
export function pageSourceOf(
  residence: Residence,
  room: (stage: Stage) => number,
): PageSource<PageMemory> {
  const { stages } = residence;
  const pagesIn = (bytes: (stage: Stage) => number) =>
    Math.floor(
      Math.min(
        ...stages.map((stage) => (stage.pageBytes ? bytes(stage) / stage.pageBytes : Infinity)),
      ),
    );
  const free = (memory: PageMemory) => {
    residence.removePage();
    memory.forEach(({ array }, i) => stages[i].freePage(array));
  };
  return {
    limit: pagesIn(room),
    keep: pagesIn(() => KEEP_BYTES),
    free,
    allocate() {
      if (!residence.addPage()) return undefined;
      const memory: PageMemory[number][] = [];
      try {
        for (const stage of stages) {
          const array = stage.allocatePage();
          memory.push({ array, address: array.address });
        }
        return memory;
      } catch (error) {
        free(memory);
        if (!isOutOfMemory(error)) throw error;
        void residence.relieveDevices();
        return undefined;
      }
    },
  };
}
