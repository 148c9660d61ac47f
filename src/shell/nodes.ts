import { forEachChild, type SyntaxNode } from "unbash";

/** All that is below `root`, also inside substitutions, and `root` itself. */
export function nodesOf(root: SyntaxNode): SyntaxNode[] {
  const nodes = [root];
  for (const node of nodes) forEachChild(node, (child) => nodes.push(child));
  return nodes;
}
