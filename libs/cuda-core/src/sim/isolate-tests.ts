import { AssertionError } from 'node:assert';
import { setTimeout } from 'node:timers/promises';
import type { SimulatorOptions } from './options';
import { resetSharedSimulator, sharedSimulator } from './shared-simulator';
import type { SimulatedDriver } from './simulated-driver';

// Taken at load, so that a test's fake timers cannot hold it up.
const sleep = setTimeout;
/** Disposal follows queued work, and takes a few turns of the event loop after that. */
const QUIET_POLLS = 20;
const POLL_MS = 5;

function leaksOf(driver: SimulatedDriver): string[] {
  // A device that has faulted frees nothing.
  if (driver.fault()) return [];
  const live = Object.entries({ ...driver.live() }).filter(([, count]) => count > 0);
  const dropped = [...driver.dropped].map((label) => `a garbage-collected ${label}`);
  return [...live.map(([name, count]) => `${name} ${count}`), ...dropped];
}

/**
 * Gives each test a simulator of its own, and fails a test that leaves anything on it undisposed, or never hears of a fault.
 * `openCuda()` then uses the simulator, unless `WARPLINE_BACKEND` says otherwise.
 *
 * @param afterEach - The hook of that name, from jest, vitest or `node:test`.
 * @example
 * ```ts
 * isolateTests(afterEach, { devices: 2 });
 * ```
 */
export function isolateTests(
  afterEach: (hook: () => Promise<void>) => unknown,
  options?: SimulatorOptions,
): void {
  process.env.WARPLINE_BACKEND ||= 'sim';
  resetSharedSimulator(options);
  afterEach(async () => {
    const driver = sharedSimulator();
    resetSharedSimulator(options);
    for (let quiet = 0; quiet < QUIET_POLLS && leaksOf(driver).length > 0; quiet++) {
      await sleep(POLL_MS);
      if (driver.isWorking()) quiet = 0;
    }
    if (driver.fault() && !driver.isFaultHeard) {
      throw new AssertionError({ message: `The test's unawaited work faulted. ${driver.fault()}` });
    }
    const leaks = leaksOf(driver);
    if (leaks.length === 0) return;
    throw new AssertionError({ message: `The test left these undisposed: ${leaks.join(', ')}` });
  });
}
