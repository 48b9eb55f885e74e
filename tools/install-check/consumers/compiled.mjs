// Doubles the numbers on its command line with a kernel compiled by NVRTC.
import { readFileSync } from 'node:fs';
import { f32, openCuda, ptr } from '@warpline/cuda-core';
import { simulatedDriver } from '@warpline/cuda-core/sim';

const context = openCuda({ driver: simulatedDriver() }).device(0).primaryContext();
const module = await context.compile(readFileSync('twice.cu', 'utf8'));
const values = await context.upload(Float32Array.from(process.argv.slice(2)));
module.kernel('twice', [ptr(f32)]).launch({ grid: 1, block: values.length }, values);
console.log(JSON.stringify([...(await values.download())]));
await context[Symbol.asyncDispose]();
