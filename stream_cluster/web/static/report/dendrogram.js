// The top of a hierarchical model's tree. A branch that lies within one cluster takes its colour.

import { colourOf } from "../common/colours.js";
import { html, onWidth, show, svg } from "../common/dom.js";
import { percent, plural, resolved } from "../common/format.js";
import { linear, ticksOf } from "../common/scales.js";

const LABEL_ROW = 13;
const TREE_FLOOR = 312;
const TREE_LEFT = 56;

/** Leaves first, then merges, each with its `slot` from left to right, its `height`, and its `cluster` or null. */
function nodesOf({ merges, clusters, shares }) {
  const nodes = clusters.map((cluster, leaf) => ({ cluster, height: 0, share: shares[leaf] }));
  for (const [left, right, height] of merges) {
    const children = [nodes[left], nodes[right]];
    const cluster = children[0].cluster === children[1].cluster ? children[0].cluster : null;
    nodes.push({ cluster, height, children, share: children[0].share + children[1].share });
  }
  // A loop, since a chain of single links can be deeper than the call stack.
  for (let slot = 0, waiting = [nodes.at(-1)]; waiting.length;) {
    const node = waiting.pop();
    if (node.children) waiting.push(node.children[1], node.children[0]);
    else node.slot = slot++;
  }
  for (const node of nodes) node.slot ??= (node.children[0].slot + node.children[1].slot) / 2;
  return nodes;
}

export function dendrogramOf(tree) {
  const nodes = nodesOf(tree);
  const element = html("div", { class: "chart" });
  const top = Math.max(...nodes.map((node) => node.height));
  const y = linear([0, top], [TREE_FLOOR, 10]);
  const ticks = ticksOf([0, top], 5);
  const clusterTops = nodes
    .filter((node) => node.cluster === null)
    .flatMap((node) => node.children.filter((child) => child.cluster !== null))
    .sort((one, other) => one.slot - other.slot);

  onWidth(element, (width) => {
    const x = linear([-1, tree.clusters.length], [TREE_LEFT, width]);
    const branch = (parent, child) =>
      svg(
        "path",
        {
          class: "branch",
          "--colour": child.cluster === null ? null : colourOf(child.cluster),
          d: `M${x(parent.slot)} ${y(parent.height)}H${x(child.slot)}V${y(child.height)}`,
        },
        svg("title", {}, `${percent(child.share)} of the rows`),
      );
    // Each label goes in the first row that has room for it.
    const freeFrom = [];
    const labels = clusterTops.map(({ slot, cluster }) => {
      const half = 3.6 * String(cluster).length + 2;
      const row = [...freeFrom, 0].findIndex((free) => free <= x(slot) - half);
      freeFrom[row] = x(slot) + half;
      const at = { x: x(slot), y: TREE_FLOOR + 16 + row * LABEL_ROW, "text-anchor": "middle" };
      return svg("text", { class: "leaf", "--colour": colourOf(cluster), ...at }, cluster);
    });
    const height = TREE_FLOOR + 10 + freeFrom.length * LABEL_ROW;
    show(
      element,
      svg(
        "svg",
        { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `A tree of ${plural(tree.merges.length, "merge")}` },
        ticks.values.map((value) => [
          svg("path", { class: "grid", d: `M${TREE_LEFT} ${y(value)}H${width}` }),
          svg("text", { x: TREE_LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, resolved(value, ticks.step)),
        ]),
        nodes.map((node) => node.children?.map((child) => branch(node, child))),
        labels,
      ),
    );
  });
  return element;
}
