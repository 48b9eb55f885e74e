import { openCuda } from '@warpline/cuda-core';
import { simulatedDriver, type SimulatorOptions } from '@warpline/cuda-core/sim';
import type { GroupOptions, LinkStatus } from '..';

export const onGpu = process.env.WARPLINE_TEST_BACKEND === 'cuda';

/** A kind of group on a kind of machine, and the link to expect between two different members. */
export interface Layout {
  name: string;
  /** Without it, the layout runs on the backend under test. */
  machine?: SimulatorOptions;
  options?: GroupOptions;
  link(a: number, b: number): LinkStatus;
}

export const twoContexts: Layout = {
  name: 'two contexts on one device',
  options: { devices: [0, 0] },
  link: () => 'working',
};

export const twoUnprobedContexts: Layout = {
  name: 'two contexts on one device, not probed',
  options: { devices: [0, 0], probe: false },
  link: () => 'unprobed',
};

export const twoPartitions: Layout = {
  name: 'two green partitions of one device',
  options: { devices: [0], partitions: [8, 16] },
  link: () => 'shared',
};

function simulatedLayouts(devices: number): Layout[] {
  const name = `${devices} simulated devices`;
  const last = devices - 1;
  // With two devices, the only island leaves the second out.
  const islands = [0, 1].map((half) =>
    Array.from({ length: devices / 2 }, (_, i) => (half * devices) / 2 + i),
  );
  return [
    { name: `${name}, all peers`, machine: { devices }, link: () => 'working' },
    {
      name: `${name}, peers within each half`,
      machine: { devices, peerAccess: islands },
      link: (a, b) =>
        islands[0].includes(a) === islands[0].includes(b) ? 'working' : 'unavailable',
    },
    {
      name: `${name}, no peers`,
      machine: { devices, peerAccess: 'none' },
      link: () => 'unavailable',
    },
    {
      name: `${name}, the last one's peer copies vanishing`,
      machine: { devices, defects: [{ name: 'peer-copies-vanish', device: last }] },
      link: (a, b) => (a === last || b === last ? 'broken' : 'working'),
    },
  ];
}

export const layouts: Layout[] = [
  twoContexts,
  twoUnprobedContexts,
  twoPartitions,
  ...[2, 4, 8].flatMap(simulatedLayouts),
  {
    name: '2 simulated devices, not probed, with peer copies vanishing',
    machine: { devices: 2, defects: [{ name: 'peer-copies-vanish' }] },
    options: { probe: false },
    link: () => 'unprobed',
  },
  {
    name: '2 simulated devices of two green partitions each',
    machine: { devices: 2 },
    options: { partitions: [8, 8] },
    link: (a, b) => (a >> 1 === b >> 1 ? 'shared' : 'working'),
  },
];

export const withoutManagedMemory: Layout[] = [2, 4, 8].map((devices) => ({
  name: `${devices} simulated devices without managed memory`,
  machine: { devices, managedMemory: false },
  link: () => 'working',
}));

export function simulated(options?: SimulatorOptions) {
  const driver = simulatedDriver(options);
  return { driver, cuda: openCuda({ driver }) };
}

/** What is still alive in a simulator. */
export function leaks(driver: ReturnType<typeof simulatedDriver>) {
  return Object.entries(driver.live()).filter(([, count]) => count !== 0);
}
