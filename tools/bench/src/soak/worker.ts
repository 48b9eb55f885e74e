// Serves its load, reports, and then ends in the middle of further requests.
import { parentPort, workerData } from 'node:worker_threads';
import { openCuda } from '@warpline/cuda-core';
import { type Load, Server } from './requests';

export type Ending = 'exit' | 'throw' | 'terminate';

async function main({ load, ending }: { load: Load; ending: Ending }): Promise<void> {
  const server = new Server(openCuda().device(0).primaryContext(), load);
  await server.serve();
  const serving = server.serve();
  parentPort?.postMessage(server.tally);
  setImmediate(() => {
    if (ending === 'exit') process.exit();
    if (ending === 'throw') throw new Error('on purpose');
  });
  await serving;
}

void main(workerData);
