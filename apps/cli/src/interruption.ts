/** Turns the first Ctrl-C into an abort, until disposed. A second one ends the process at once. */
export function watchForInterruption(): Disposable & { readonly signal: AbortSignal } {
  const controller = new AbortController();
  const abort = () => controller.abort();
  process.once('SIGINT', abort);
  return { signal: controller.signal, [Symbol.dispose]: () => void process.off('SIGINT', abort) };
}
