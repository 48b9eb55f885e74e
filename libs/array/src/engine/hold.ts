import type { Node } from '../fusion/node';

/** An array's reference to its node. It outlives the array, so that a forgotten one can be let go. */
export class Hold {
  scope: Set<Hold> | undefined;
  collector: { forget(hold: Hold): void } | undefined;

  constructor(public node: Node | undefined) {
    node?.retain();
  }

  replace(node: Node | undefined): void {
    node?.retain();
    this.node?.release();
    this.node = node;
  }

  moveTo(scope: Set<Hold> | undefined): void {
    this.scope?.delete(this);
    this.scope = scope?.add(this);
  }

  release(): void {
    this.replace(undefined);
    this.moveTo(undefined);
    this.collector?.forget(this);
  }
}
