import { roundUp } from '../../base/round-up';
import type { Context } from '../context';
import { libc } from '../../native/libc';
import { hex, refuse } from '../refusal';
import type { Allocation, AllocationTraits } from './allocation';
import { GRANULARITY, Mappings } from './mappings';
import { mapPages, retirePages, zeroPages } from './pages';

/** Linux maps nothing below this, so an access there came from a null pointer, not an overrun. */
const NULL_PAGES_BYTES = 65_536;

/** Fresh memory is not zero on hardware. Only its start is filled, so that the rest stays lazy. */
const POISON = 0xcd;
const POISONED_BYTES = 64 * 1024;
const PAGE_BYTES = 4096;

function mapOrRefuse(bytes: number): number {
  return mapPages(bytes) ?? refuse('OUT_OF_MEMORY', `The host cannot map ${bytes} bytes`);
}

/** The pool or the device that an allocation's bytes count against. */
function account({ kind, pool, role, home }: AllocationTraits) {
  return pool ?? (kind === 'device' && !role ? home?.device : undefined);
}

/** The one address space that the host and all devices share. */
export class AddressSpace {
  /** Live and recently freed allocations, by address. */
  private readonly sorted: Allocation[] = [];
  private readonly loans: { address: number; bytes: number; home: Context }[] = [];

  constructor(private readonly tracksWrites: boolean) {}

  /** The allocations that the caller or a context has yet to free. */
  unreleased(): Allocation[] {
    return this.sorted.filter(({ released }) => !released);
  }

  allocate(bytes: number, traits: AllocationTraits): Allocation {
    if (!(bytes > 0)) refuse('INVALID_VALUE', `Cannot allocate ${bytes} bytes`);
    account(traits)?.take(bytes);
    const tracked = this.tracksWrites && traits.kind === 'device' && traits.role !== 'variable';
    const pages = mapPages(tracked ? bytes * 2 : bytes);
    if (pages === undefined) {
      account(traits)?.giveBack(bytes);
      refuse('OUT_OF_MEMORY', `The host cannot map ${bytes} bytes`);
    }
    if (traits.role !== 'variable') libc().memset(pages, POISON, Math.min(bytes, POISONED_BYTES));
    const shadow = tracked ? pages + bytes : undefined;
    return this.insert(traits, { address: pages, native: pages, bytes, pages, shadow });
  }

  reserve(bytes: number): Allocation {
    if (!(bytes > 0)) refuse('INVALID_VALUE', `Cannot reserve ${bytes} bytes`);
    const pages = mapOrRefuse(bytes + GRANULARITY);
    const address = roundUp(pages, GRANULARITY);
    const traits = { kind: 'device', label: 'reserved range', mappings: new Mappings() } as const;
    return this.insert(traits, { address, native: address, bytes, pages, shadow: undefined });
  }

  register(address: number, bytes: number, traits: AllocationTraits): Allocation {
    const last = this.sorted[this.indexAfter(address + bytes - 1) - 1] as Allocation | undefined;
    if (last && last.address + last.bytes > address) {
      const error = last.kind === 'registered' ? 'HOST_MEMORY_ALREADY_REGISTERED' : 'INVALID_VALUE';
      refuse(error, `The range overlaps the ${last.label} at ${hex(last.address)}`);
    }
    const place = { address, native: address, bytes, pages: undefined, shadow: undefined };
    return this.insert(traits, place);
  }

  /** Shows memory of another thread's machine. Loans that overlap become one range. */
  borrow(address: number, bytes: number, home: Context): void {
    this.loans.push({ address, bytes, home });
    this.showLoans();
  }

  giveBackBorrowed(address: number, bytes: number): void {
    const index = this.loans.findIndex((loan) => loan.address === address && loan.bytes === bytes);
    this.loans.splice(index, 1);
    this.showLoans();
  }

  private showLoans(): void {
    const shown = this.sorted.filter(({ role }) => role === 'borrowed');
    // Queued work still refers to these, so they are unlisted rather than freed.
    for (const range of shown) this.sorted.splice(this.sorted.indexOf(range), 1);
    for (const { address, bytes, home } of this.loans.toSorted((a, b) => a.address - b.address)) {
      const before = this.find(address);
      if (before && before.role !== 'borrowed') continue;
      if (before) this.sorted.splice(this.sorted.indexOf(before), 1);
      const start = before?.address ?? address;
      const length = Math.max(before?.bytes ?? 0, address + bytes - start);
      const place = {
        address: start,
        native: start,
        bytes: length,
        pages: undefined,
        shadow: undefined,
      };
      this.insert({ kind: 'device', role: 'borrowed', label: 'shared allocation', home }, place);
    }
  }

  /** Shows host memory to devices at another address. If not `shared`, they get other bytes too. */
  mapElsewhere(host: Allocation, shared: boolean): void {
    const { kind, label, readOnly, bytes } = host;
    const pages = mapOrRefuse(bytes + PAGE_BYTES);
    const address = pages + (host.address % PAGE_BYTES);
    const place = { address, native: shared ? host.native : address, bytes, pages };
    const traits = { kind, label, readOnly, role: 'mapping' } as const;
    host.mapping = this.insert(traits, { ...place, shadow: undefined });
  }

  /** Gives a block to a new owner, as if it had been freed and allocated again, or to none. */
  resize(allocation: Allocation, usable: number): void {
    const { native, shadow, kind, state } = allocation;
    if (state === 'freed') return;
    if (shadow && usable > 0) zeroPages(shadow, allocation.bytes);
    if (kind === 'device') libc().memset(native, POISON, Math.min(usable, POISONED_BYTES));
    allocation.usable = usable;
  }

  /** The caller gives an allocation up. Its bytes stay usable until {@link free}. */
  release(allocation: Allocation): void {
    if (allocation.released) return;
    allocation.released = true;
    account(allocation)?.giveBack(allocation.bytes);
  }

  free(allocation: Allocation): void {
    if (allocation.state === 'freed') return;
    this.release(allocation);
    allocation.state = 'freed';
    if (allocation.mapping) this.free(allocation.mapping);
    const forget = () => void this.sorted.splice(this.indexAfter(allocation.address) - 1, 1);
    const { pages, bytes, shadow, role } = allocation;
    const extra = allocation.mappings
      ? GRANULARITY
      : role === 'mapping'
        ? PAGE_BYTES
        : shadow
          ? bytes
          : 0;
    if (pages === undefined) forget();
    else retirePages(pages, bytes + extra, forget);
  }

  freeAllOf(home: Context): void {
    for (const allocation of this.unreleased()) if (allocation.home === home) this.free(allocation);
  }

  /** The allocation that holds an address, even one that was freed lately. */
  find(address: number): Allocation | undefined {
    const before = this.sorted[this.indexAfter(address) - 1] as Allocation | undefined;
    return before && address < before.address + before.bytes ? before : undefined;
  }

  nearest(address: number): Allocation | undefined {
    if (address < NULL_PAGES_BYTES) return undefined;
    const index = this.indexAfter(address);
    const [before, after] = [this.sorted[index - 1], this.sorted[index]];
    if (!before || !after) return before ?? after;
    return address - (before.address + before.bytes) < after.address - address ? before : after;
  }

  private insert(
    traits: AllocationTraits,
    place: Pick<Allocation, 'address' | 'native' | 'bytes' | 'pages' | 'shadow'>,
  ): Allocation {
    // Spelt out, so that every allocation has one shape: spreads made this the slowest step.
    const { kind, home, pool, role, label, flags, readOnly, mappings } = traits;
    const { address, native, bytes, pages, shadow } = place;
    // prettier-ignore
    const allocation: Allocation = {
      kind, home, pool, role, label, flags, readOnly, address, native, bytes, pages, shadow,
      mappings, state: 'live', released: false, usable: bytes, spare: false, mapping: undefined,
    };
    this.sorted.splice(this.indexAfter(place.address), 0, allocation);
    return allocation;
  }

  /** The index of the first allocation that starts after an address. */
  private indexAfter(address: number): number {
    let [low, high] = [0, this.sorted.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.sorted[middle].address <= address) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
