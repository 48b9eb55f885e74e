import { setImmediate } from 'node:timers/promises';
import { type Interest, Poller } from './poller';

it('looks again at once after a look that made progress and was then held up', async () => {
  const poller = new Poller({ interest: 'none', poll() {} });
  let looks = 0;
  const source = {
    interest: 'foreground' as Interest,
    poll() {
      if (++looks === 2) source.interest = 'none';
      poller.wake();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    },
  };
  poller.watch(source);
  await setImmediate();
  await setImmediate();
  expect(looks).toBe(2);
});
