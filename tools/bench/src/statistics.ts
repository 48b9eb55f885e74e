export const median = (values: readonly number[]): number =>
  values.toSorted((a, b) => a - b)[values.length >> 1];

/** A figure as reports give it, to three digits. */
export const rounded = (value: number): number => Number(value.toPrecision(3));

/** CPU time used by all threads since an earlier `process.cpuUsage()`. */
export function cpuMillisecondsSince(before: NodeJS.CpuUsage): number {
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}
