/** A queue whose operations take constant time, which `Array.shift` does not on long arrays. */
export class Fifo<T> {
  #items: (T | undefined)[] = [];
  #start = 0;

  get length(): number {
    return this.#items.length - this.#start;
  }

  get head(): T | undefined {
    return this.#start < this.#items.length ? this.#items[this.#start] : undefined;
  }

  push(item: T): void {
    this.#items.push(item);
  }

  shift(): T | undefined {
    const item = this.head;
    if (item === undefined) return undefined;
    this.#items[this.#start++] = undefined;
    if (this.#start * 2 >= this.#items.length) {
      this.#items = this.#items.slice(this.#start);
      this.#start = 0;
    }
    return item;
  }

  find(matches: (item: T) => boolean): T | undefined {
    return this.#items.find((item) => item !== undefined && matches(item));
  }
}
