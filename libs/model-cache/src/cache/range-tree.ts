import { type ByteRange, endOf, outermostFirst } from '../range';

/** A range, which may have a place in some order of age. */
export interface DatedRange extends ByteRange {
  readonly serial?: number;
}

/** What the ranges say of the bytes from one offset on. */
export interface Cover<T> {
  /** The range that holds the first of them and reaches furthest, if any holds it. */
  range: T | undefined;
  /** Where that range ends, or else the offset itself. */
  end: number;
}

class Node<T extends DatedRange> {
  readonly priority = Math.random();
  left: Node<T> | undefined = undefined;
  right: Node<T> | undefined = undefined;
  /** The furthest end, and the lowest serial, here and below. */
  reach = NaN;
  eldest = NaN;

  constructor(readonly range: T) {}

  /** Call it when a child has changed. */
  updated(): this {
    const { range, left, right } = this;
    this.reach = Math.max(endOf(range), left?.reach ?? 0, right?.reach ?? 0);
    this.eldest = Math.min(range.serial ?? 0, left?.eldest ?? Infinity, right?.eldest ?? Infinity);
    return this;
  }
}

type Subtree<T extends DatedRange> = Node<T> | undefined;

/** An interval tree, balanced as a treap: a search takes no longer where many ranges overlap. */
export class RangeTree<T extends DatedRange> {
  #root: Subtree<T>;

  get empty(): boolean {
    return this.#root === undefined;
  }

  add(range: T): void {
    const [before, after] = split(this.#root, range);
    this.#root = join(join(before, new Node(range).updated()), after);
  }

  /** Removes one range that is equal to this one, which the tree must have. */
  delete(range: ByteRange): void {
    const without = (node: Subtree<T>): Subtree<T> => {
      if (!node) return undefined;
      const order = outermostFirst(range, node.range);
      if (order === 0) return join(node.left, node.right);
      if (order < 0) node.left = without(node.left);
      else node.right = without(node.right);
      return node.updated();
    };
    this.#root = without(this.#root);
  }

  equalTo(range: ByteRange): T | undefined {
    for (let node = this.#root; node;) {
      const order = outermostFirst(range, node.range);
      if (order === 0) return node.range;
      node = order < 0 ? node.left : node.right;
    }
    return undefined;
  }

  /** The last range that starts by `offset`, ends no sooner than `end`, and passes a test. */
  find(offset: number, end: number, accepts: (range: T) => boolean): T | undefined {
    const search = (node: Subtree<T>): T | undefined => {
      if (!node || node.reach < end) return undefined;
      const { range, left, right } = node;
      if (range.offset > offset) return search(left);
      return search(right) ?? (endOf(range) >= end && accepts(range) ? range : search(left));
    };
    return search(this.#root);
  }

  /** The cover of `offset` by ranges whose serials are below `before`, unless `best` is as good. */
  coverOf(
    offset: number,
    before = Infinity,
    best: Cover<T> = { range: undefined, end: offset },
  ): Cover<T> {
    const search = (node: Subtree<T>): void => {
      if (!node || node.reach <= best.end || node.eldest >= before) return;
      const { range, left, right } = node;
      if (range.offset > offset) return search(left);
      if (endOf(range) > best.end && (range.serial ?? 0) < before) {
        best = { range, end: endOf(range) };
      }
      // The more promising side first, so that the other can be skipped.
      const leftFirst = (left?.reach ?? 0) > (right?.reach ?? 0);
      search(leftFirst ? left : right);
      search(leftFirst ? right : left);
    };
    search(this.#root);
    return best;
  }

  /** The first offset after this one at which a range starts, or `Infinity`. */
  startAfter(offset: number): number {
    let start = Infinity;
    for (let node = this.#root; node; node = node.range.offset > offset ? node.left : node.right) {
      if (node.range.offset > offset) start = node.range.offset;
    }
    return start;
  }

  /** The parts of a range that no range in the tree covers. */
  gapsIn(range: ByteRange): ByteRange[] {
    const gaps = [];
    for (let offset = range.offset; offset < endOf(range);) {
      const cover = this.coverOf(offset);
      const end = Math.min(cover.range ? cover.end : this.startAfter(offset), endOf(range));
      if (!cover.range) gaps.push({ offset, bytes: end - offset });
      offset = end;
    }
    return gaps;
  }
}

function split<T extends DatedRange>(node: Subtree<T>, at: ByteRange): [Subtree<T>, Subtree<T>] {
  if (!node) return [undefined, undefined];
  if (outermostFirst(node.range, at) < 0) {
    const [before, after] = split(node.right, at);
    node.right = before;
    return [node.updated(), after];
  }
  const [before, after] = split(node.left, at);
  node.left = after;
  return [before, node.updated()];
}

function join<T extends DatedRange>(before: Subtree<T>, after: Subtree<T>): Subtree<T> {
  if (!before || !after) return before ?? after;
  if (before.priority > after.priority) {
    before.right = join(before.right, after);
    return before.updated();
  }
  after.left = join(before, after.left);
  return after.updated();
}
