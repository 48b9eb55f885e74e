// Answers each order. Told to end, it does so in the middle of further requests.
import { parentPort, workerData } from 'node:worker_threads';
import { type Order, SoakThread } from './thread';

export type Ending = 'exit' | 'throw' | 'terminate';

const thread = new SoakThread(workerData);

parentPort?.on('message', async (order: Order | Ending) => {
  if (order !== 'exit' && order !== 'throw' && order !== 'terminate') {
    return parentPort?.postMessage(await thread.obey(order));
  }
  void thread.obey('serve');
  parentPort?.postMessage(undefined);
  setImmediate(() => {
    if (order === 'exit') process.exit();
    if (order === 'throw') throw new Error('on purpose');
  });
});
