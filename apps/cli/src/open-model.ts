import { type Model, openModel } from '@warpline/model-cache';
import { progressBar } from './progress';

/** Opens a model, with a bar for as long as it is being downloaded. */
export async function openWithProgress(source: string, signal?: AbortSignal): Promise<Model> {
  let bar: ReturnType<typeof progressBar> | undefined;
  return openModel(source, {
    signal,
    onProgress: ({ bytesDone, bytesTotal }) =>
      (bar ??= progressBar('Downloading', bytesTotal)).update(bytesDone),
  }).finally(() => bar?.[Symbol.dispose]());
}
