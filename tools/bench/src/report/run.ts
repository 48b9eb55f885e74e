import { existsSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';

/** One piece of work, with the figure of every round. */
export interface Row {
  metric: string;
  title: string;
  unit: string;
  better: 'lower' | 'higher';
  warpline: number[];
  peers: Record<string, number[]>;
}

/** What a benchmark saves, and what the docs' tables and charts are made from. */
export interface Run {
  benchmark: string;
  machine: string;
  rows: Row[];
}

const L3_SIZE = '/sys/devices/system/cpu/cpu0/cache/index3/size';

/** This machine in words. The L3 cache tells apart hosts whose CPUs a hypervisor names alike. */
export function describeMachine(device?: string): string {
  const cpu = `${cpus().length} cores of ${cpus()[0]
    .model.replace(/\(R\)|\(TM\)| Processor/g, '')
    .trim()}`;
  const cache = existsSync(L3_SIZE) && `${parseInt(readFileSync(L3_SIZE, 'utf8')) >> 10} MiB of L3`;
  return [device, cpu, cache, `Node ${process.versions.node}`].filter(Boolean).join(', ');
}
