// jest gives a test file its own global object, whose properties are slow to reach. This file is
// run by main.ts, to show what that does to the simulator. It checks results, and asserts no time.
import { Console } from 'node:console';
import { measureSimulator } from './measure';

declare function test(name: string, body: () => Promise<void>, timeoutMs: number): void;

test(
  'the simulator and the loops give the same results',
  async () => new Console(process.stdout).table(await measureSimulator()),
  600_000,
);
