import type { Node } from '../fusion/node';

/** An array's reference to its node. It outlives the array, so that a forgotten one can be let go. */
export class Hold {
  /** Its scope's list, and its place there. */
  scope: Hold[] | undefined;
  #place = 0;
  collector: { forget(hold: Hold): void } | undefined;

  constructor(public node: Node | undefined) {
    node?.retain();
  }

  replace(node: Node | undefined): void {
    node?.retain();
    this.node?.release();
    this.node = node;
  }

  moveTo(scope: Hold[] | undefined): void {
    const last = this.scope?.pop();
    if (last && last !== this) (this.scope as Hold[])[(last.#place = this.#place)] = last;
    this.scope = scope;
    if (scope) this.#place = scope.push(this) - 1;
  }

  release(): void {
    this.replace(undefined);
    this.moveTo(undefined);
    this.collector?.forget(this);
  }
}
