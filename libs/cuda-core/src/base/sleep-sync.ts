const sleeper = new Int32Array(new SharedArrayBuffer(4));

/** Blocks this thread, for ever if no time is given. */
export function sleepSync(milliseconds?: number): void {
  Atomics.wait(sleeper, 0, 0, milliseconds);
}
