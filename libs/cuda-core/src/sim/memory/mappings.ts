import { closeDescriptor } from '../../native/descriptors';
import { leftovers } from '../../native/leftovers';
import type { Device } from '../device';
import { newHandle } from '../handles';
import { hex, refuse } from '../refusal';

export const GRANULARITY = 2 ** 21;

/** A `CUmemGenericAllocationHandle`. It is a file in memory, so other processes can map it too. */
export class Physical {
  readonly handle = newHandle();
  #users = 1;

  /** `counted`: this machine made it, rather than imported it. */
  constructor(
    readonly device: Device,
    readonly fd: number,
    readonly bytes: number,
    readonly traits: { counted: boolean; exportable: boolean },
  ) {
    leftovers.addDescriptor(fd);
  }

  retain(): void {
    this.#users++;
  }

  /** The handle goes, but its mappings keep the memory. */
  close(): void {
    leftovers.delete('descriptor', this.fd);
    closeDescriptor(this.fd);
    this.release();
  }

  release(): void {
    if (--this.#users === 0 && this.traits.counted) this.device.giveBack(this.bytes);
  }
}

export interface Mapping {
  readonly address: number;
  readonly bytes: number;
  readonly memory: Physical;
  readonly access: Map<Device, 'read' | 'write'>;
}

/** What is mapped in one reserved range of addresses. */
export class Mappings {
  readonly #byPage = new Map<number, Mapping>();

  get isEmpty(): boolean {
    return this.#byPage.size === 0;
  }

  at(address: number): Mapping | undefined {
    return this.#byPage.get(Math.floor(address / GRANULARITY));
  }

  add(mapping: Mapping): void {
    const pages = pagesOf(mapping);
    if (pages.some((page) => this.#byPage.has(page))) {
      refuse('INVALID_VALUE', `Part of the range at ${hex(mapping.address)} is mapped already`);
    }
    for (const page of pages) this.#byPage.set(page, mapping);
  }

  delete(mapping: Mapping): void {
    for (const page of pagesOf(mapping)) this.#byPage.delete(page);
  }

  /** The mappings that cover a range, or nothing if it has a gap. */
  covering(address: number, bytes: number): Mapping[] | undefined {
    const found: Mapping[] = [];
    for (let at = address; at < address + bytes;) {
      const mapping = this.at(at);
      if (!mapping) return undefined;
      found.push(mapping);
      at = mapping.address + mapping.bytes;
    }
    return found;
  }

  /** Whether a device, or with none the driver's copy engine, may use all of a range. */
  allow(address: number, bytes: number, written: boolean, device?: Device): boolean {
    const allows = ({ access, memory }: Mapping) => {
      const granted = access.get(device ?? memory.device);
      return written ? granted === 'write' : granted !== undefined;
    };
    return this.covering(address, bytes)?.every(allows) ?? false;
  }
}

function pagesOf({ address, bytes }: Mapping): number[] {
  return Array.from({ length: bytes / GRANULARITY }, (_, i) => address / GRANULARITY + i);
}
