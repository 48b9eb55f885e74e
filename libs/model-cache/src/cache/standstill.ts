const watchers = new Set<() => void>();

function onEmptyLoop(): void {
  // In a turn of their own, so that Node asks again if it is still at a standstill afterwards.
  setImmediate(() => [...watchers].forEach((watcher) => watcher()));
}

/**
 * While `wanted`, calls `watcher` when the event loop has nothing left to do. Node would then exit
 * with no word of the promises that are pending. The watcher must settle one or stop watching.
 */
export function watchForStandstill(watcher: () => void, wanted: boolean): void {
  if (watchers.has(watcher) === wanted) return;
  if (watchers.size === 0) process.on('beforeExit', onEmptyLoop);
  if (wanted) watchers.add(watcher);
  else watchers.delete(watcher);
  if (watchers.size === 0) process.off('beforeExit', onEmptyLoop);
}
