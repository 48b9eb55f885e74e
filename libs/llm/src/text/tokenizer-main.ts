// The program of a `TokenizerThread`.
import { parentPort, workerData } from 'node:worker_threads';
import { Tokenizer } from './tokenizer';
import type { Answer, Job } from './tokenizer-thread';

const tokenizer = new Tokenizer(workerData);

function answer([method, prompt, options]: Job): Answer {
  try {
    return { tokens: tokenizer[method](prompt as never, options) };
  } catch (error) {
    // A message keeps neither an error's class nor its fields.
    return { error: error as Error, fields: { ...(error as object) } };
  }
}

parentPort?.on('message', (job: Job) => parentPort?.postMessage(answer(job)));
