import { evaluate } from '../fusion/evaluate';
import type { Node } from '../fusion/node';
import { NDArray } from '../ndarray';
import { broadcastStrides, checkLimits, type Layout, type Shape } from '../shape';

/** Gives the layout of the new view, from that of the old, or nothing if there is none. */
export type Change = (layout: Layout) => Layout | undefined;

/** The new layout of each operand, if the node is elementwise and all of them have one. */
function changeOperands(root: Node, change: Change): Map<Node, Layout> | undefined {
  const layouts = new Map<Node, Layout>();
  const nodes = new Set([root]);
  for (const node of nodes) {
    // A slice of a result with a bad index is bad too, even if it leaves that index out.
    if (node.axes || node.operation === 'index') return undefined;
    node.inputs.forEach((input) => nodes.add(input));
    if (node.operation !== 'view' && node.operation !== 'address') continue;
    const strides = broadcastStrides(node.shape, node.strides, root.shape);
    const layout = change({ offset: node.offset, strides });
    if (!layout) return undefined;
    layouts.set(node, layout);
  }
  return layouts;
}

/**
 * A view of an array. A pending elementwise result is recorded again on views of its operands, so
 * that it still fuses with what follows. Anything else is evaluated first.
 */
export function relayout(x: NDArray, shape: Shape, change: Change): NDArray | undefined {
  const { engine, node: root } = x;
  checkLimits(shape);
  const layouts = changeOperands(root, change);
  if (!layouts) {
    if (root.operation === 'view') return undefined;
    evaluate(engine, root);
    return relayout(x, shape, change);
  }
  const copies = new Map<Node, Node>();
  const copy = (node: Node): Node => {
    const made = copies.get(node) ?? node.recast(shape, node.inputs.map(copy), layouts.get(node));
    copies.set(node, made);
    return made;
  };
  return new NDArray(engine, copy(root));
}
