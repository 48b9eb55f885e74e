import { openCuda, UnavailableError, WarplineError } from '@warpline/cuda-core';
import { openModel } from '@warpline/model-cache';
import { openGroup } from '@warpline/multigpu';
import { type Flags, readFlags } from './flags';
import { Llama } from './llama';

async function main({ path, prompt, tokens, backend, simDevices, devices, budget }: Flags) {
  await using model = await openModel(path);
  const cuda = openCuda(backend === 'sim' ? { simulator: { devices: simDevices } } : { backend });
  await using group = await openGroup(cuda, { devices });
  using llama = await Llama.load(model, group, budget);

  const began = performance.now();
  const times: number[] = [];
  // The prompt waits for the first token, so that a refusal leaves stdout empty.
  let unprinted = prompt;
  for await (const text of llama.generate(prompt, tokens)) {
    times.push(performance.now() - began);
    print(unprinted + text);
    unprinted = '';
  }
  print(`${unprinted}\n`);
  report(llama, times, backend);
}

/** `times` holds the milliseconds from the start to each token. */
function report({ stages, cache }: Llama, times: number[], backend: string): void {
  for (const {
    context: { device },
    steps,
    streamed,
  } of stages) {
    const names = steps.length > 1 ? `${steps[0].name} to ${steps.at(-1)?.name}` : steps[0].name;
    const how = streamed.length > 0 ? `${streamed.length} steps streamed` : 'a replayed graph';
    console.error(
      `Device ${device.ordinal}, ${device.name} (backend ${backend}): ${names}, ${how}`,
    );
  }
  const { evictions, prefetches, bytesRead } = cache.stats();
  console.error(`Cache: ${evictions} evictions, ${prefetches} prefetches, ${bytesRead} bytes read`);

  const speed = [`Tokens: ${times.length}`];
  const later = times.length - 1;
  if (later >= 0) speed.push(`the first after ${times[0].toFixed(0)} ms`);
  if (later > 0)
    speed.push(`then ${((1000 * later) / (times[later] - times[0])).toFixed(1)} tokens/s`);
  console.error(speed.join(', '));
}

function print(text: string): void {
  process.stdout.write(process.stdout.isTTY ? printable(text) : text);
}

/** Text from a model file must not be able to drive the terminal. */
function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, '\uFFFD');
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // A reader that has seen enough, such as `head`, is not a failure.
  if (error.code !== 'EPIPE') console.error(`llama: cannot write the text: ${error.message}`);
  process.exit(error.code === 'EPIPE' ? 0 : 1);
});

main(readFlags()).catch((error: unknown) => {
  if (!(error instanceof WarplineError)) throw error;
  console.error(`llama: ${printable(error.message)}`);
  process.exitCode = error instanceof UnavailableError ? 3 : 1;
});
