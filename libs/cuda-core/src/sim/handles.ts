import type { Handle } from '../driver/abi';
import { type ErrorName, hex, refuse } from './refusal';

// Handles look like heap pointers, so one that is cut to 32 bits is noticed. None is ever reused.
let lastHandle = 0x5a00_0000_0000;

/** A handle that nothing on this thread has had. */
export function newHandle(): Handle {
  return (lastHandle += 16);
}

/** The live objects of one kind. */
export class HandleTable<Item extends { readonly handle: Handle }> {
  private readonly items = new Map<Handle, Item>();

  constructor(
    private readonly kind: string,
    private readonly error: ErrorName = 'INVALID_HANDLE',
  ) {}

  get size(): number {
    return this.items.size;
  }

  add(item: Item): Handle {
    this.items.set(item.handle, item);
    return item.handle;
  }

  find(handle: Handle): Item | undefined {
    return this.items.get(Number(handle));
  }

  get(handle: Handle): Item {
    return this.find(handle) ?? refuse(this.error, `${hex(handle)} is not a live ${this.kind}`);
  }

  delete(item: Item): void {
    this.items.delete(item.handle);
  }

  all(): Item[] {
    return [...this.items.values()];
  }

  deleteWhere(test: (item: Item) => boolean): void {
    for (const item of this.items.values()) if (test(item)) this.delete(item);
  }
}
